// A product of a few rows with constant weights, which is bound by reading those once. A team of
// threads runs along the depth of a few columns, for all the rows together.

#include <algorithm>
#include <cmath>

#include "compiler/sketches/sketch.h"
#include "compiler/tiles/gpu/costs.h"
#include "compiler/tiles/gpu/product.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

enum : uint8_t { kThreads, kTeam, kColumns, kUnroll };

constexpr int64_t kMaxRows = 8;
constexpr int64_t kMaxLoadedWords = 128;

class GpuGemvSketch final : public Sketch {
 public:
  explicit GpuGemvSketch(GpuProduct product)
      : form_(std::move(product)),
        rows_(static_cast<int64_t>(form_.row_count)),
        depth_(form_.nest.reduced, 4),
        vectors_(*AsInteger(depth_.count())),
        row_load_(InstructionsFor(form_.a, depth_.last(), depth_.lanes())) {}

  std::string_view name() const override { return "gpu_gemv"; }
  int version() const override { return 1; }

  std::vector<Decision> Decisions() const override {
    return {{"threads", PowersOfTwo(32, kMaxBlockSize)},
            {"team", PowersOfTwo(2, kMaxBlockSize)},
            {"columns", {1, 2, 4}},
            {"unroll", {1, 2, 4, 8}}};
  }

  void Legalize(Choices& choices) const override {
    choices[kTeam] = std::min(choices[kTeam], choices[kThreads]);
    while (choices[kTeam] > 2 && choices[kTeam] / 2 >= vectors_) choices[kTeam] /= 2;
    while (form_.columns % choices[kColumns] != 0) choices[kColumns] /= 2;
    while (choices[kUnroll] > 1 &&
           (choices[kUnroll] * choices[kTeam] > vectors_ || LoadedWords(choices) > kMaxLoadedWords))
      choices[kUnroll] /= 2;
  }

  double EstimateCycles(const Choices& choices) const override {
    const auto sums = static_cast<double>(rows_ * choices[kColumns]);
    const auto steps = static_cast<double>(CeilDiv(vectors_, choices[kTeam]));
    const auto lanes = static_cast<double>(depth_.lanes());
    const double step = sums * lanes + static_cast<double>(rows_) * row_load_ +
                        4 * static_cast<double>(choices[kColumns]);
    const double joining = Team::ReduceCycles(choices[kTeam], 1);
    const double waste = std::max(1.0, 8 / (static_cast<double>(choices[kTeam]) * lanes));
    const auto blocks =
        static_cast<double>(CeilDiv(Teams(choices) * choices[kTeam], choices[kThreads]));
    const double element = SizeOf(form_.b.dtype());
    const auto depth = static_cast<double>(form_.depth);
    const double weights = static_cast<double>(form_.batches * form_.columns) * depth * element;
    return form_.other_cycles +
           LaunchCycles(
               form_.gpu,
               {.blocks = blocks,
                .threads = choices[kThreads],
                .registers = 24 + rows_ * choices[kColumns] + LoadedWords(choices),
                .issue = 30 + steps * step + sums * joining / 8,
                .waiting = joining + kMemoryLatency *
                                         std::ceil(steps / static_cast<double>(choices[kUnroll])),
                .memory_bytes = weights * waste,
                .cached_bytes = weights + blocks * form_.row_count * depth * element});
  }

  Program Lower(const Choices& choices) const override {
    return form_.Lower([&](ProgramBuilder& program) {
      const Axes outputs = form_.batch + Axes{form_.column};
      const Expr b = PackDensely(program, outputs + form_.nest.reduced, form_.b);
      const Walk columns(outputs, choices[kColumns]);
      const int64_t teams = choices[kThreads] / choices[kTeam];
      LoopBuilder& loops = program.loops();
      loops.Launch({CeilDiv(columns.count(), teams), choices[kThreads]},
                   [&](const Expr& block, const Expr& thread) {
                     const Team team{thread, choices[kThreads], choices[kTeam]};
                     const Expr position = loops.Let("position", block * teams + team.Number());
                     LowerColumns(loops, b, team, choices[kUnroll],
                                  columns.At(loops, Min(position, columns.count() - 1)),
                                  IsInside(position, columns.count(), teams));
                   });
    });
  }

 private:
  int64_t Teams(const Choices& choices) const {
    return form_.batches * form_.columns / choices[kColumns];
  }

  int64_t LoadedWords(const Choices& choices) const {
    return (rows_ + choices[kColumns]) * choices[kUnroll] * depth_.lanes() *
           SizeOf(form_.nest.term.dtype()) / 4;
  }

  Bindings RowAt(int64_t row) const {
    return Bind(VariablesOf(form_.rows), Unravel(row, ExtentsOf(form_.rows)));
  }

  void LowerColumns(LoopBuilder& loops, const Expr& b, const Team& team, int64_t unroll,
                    const Walk::Place& columns, const Expr& inside) const {
    const int count = columns.piece.lanes;
    const auto point = [&](int64_t sum) {
      return columns.point + RowAt(sum / count) +
             Bindings{{columns.axis, columns.piece.start + sum % count}};
    };
    std::vector<Accumulator> sums;
    for (int64_t sum = 0; sum < rows_ * count; ++sum)
      sums.emplace_back(loops, Reducer::kSum, form_.nest.term.type(), form_.depth / team.size);
    ForEveryNth(loops, team.Member(), team.size, vectors_, unroll, [&](const Expr& position) {
      const Walk::Place place = depth_.At(loops, position);
      for (int64_t sum = 0; sum < sums.size(); ++sum) {
        const Expr left = Widened(place(form_.a, point(sum)));
        const Expr right = Widened(place(b, point(sum)));
        for (int lane = 0; lane < left.lanes(); ++lane)
          sums[sum].Add(Lanes(left, lane, 1) * Lanes(right, lane, 1));
      }
    });
    // Members take turns to write.
    for (int64_t sum = 0; sum < sums.size(); ++sum) {
      const Expr total = team.Reduce(loops, Reducer::kSum, sums[sum].Total());
      loops.If(And(inside, Equal(team.Member(), sum % team.size)), [&] {
        const Bindings at = point(sum) + Bindings{{form_.nest.total, total}};
        loops.Store(form_.nest.operand, Substitute(form_.nest.at[0], at),
                    Substitute(form_.nest.value, at));
      });
    }
  }

  GpuProduct form_;
  int64_t rows_;
  Walk depth_;
  int64_t vectors_;
  double row_load_;
};

}  // namespace

std::unique_ptr<Sketch> FitGpuGemv(const Workload& workload, const Target& target) {
  std::optional<GpuProduct> product = MatchGpuProduct(workload, *target.gpu);
  if (!product || !product->packs_b || !AsDims(ExtentsOf(product->rows)) ||
      product->row_count > kMaxRows)
    return nullptr;
  return std::make_unique<GpuGemvSketch>(std::move(*product));
}

}  // namespace tunesmith
