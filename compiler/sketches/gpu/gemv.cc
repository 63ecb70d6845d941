// A product of a few rows with constant weights, which is bound by reading those once. A team of
// threads runs along the depth of a few columns, for all the rows together.

#include <algorithm>
#include <cmath>

#include "compiler/sketches/decisions.h"
#include "compiler/tiles/blocking.h"
#include "compiler/tiles/gpu/costs.h"
#include "compiler/tiles/gpu/product.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr int64_t kMaxRows = 8;
constexpr int64_t kMaxLoadedWords = 128;

class GpuGemvSketch {
 public:
  static constexpr std::string_view kName = "gpu_gemv";
  static constexpr int kVersion = 1;

  struct Choices {
    int64_t threads;
    int64_t team;
    int64_t columns;
    int64_t unroll;
  };

  explicit GpuGemvSketch(GpuProduct product)
      : form_(std::move(product)),
        rows_(static_cast<int64_t>(form_.row_count)),
        depth_(form_.nest.reduced, 4),
        vectors_(*AsInteger(depth_.count())),
        row_load_(InstructionsFor(form_.a, depth_.last(), depth_.lanes())) {}

  Decisions<Choices> Declare() const {
    return {{"threads", &Choices::threads, PowersOfTwo(32, kMaxBlockSize)},
            {"team", &Choices::team, PowersOfTwo(2, kMaxBlockSize)},
            {"columns", &Choices::columns, {1, 2, 4}},
            {"unroll", &Choices::unroll, {1, 2, 4, 8}}};
  }

  void Legalize(Choices& choices) const {
    choices.team = std::min(choices.team, choices.threads);
    while (choices.team > 2 && choices.team / 2 >= vectors_) choices.team /= 2;
    while (form_.columns % choices.columns != 0) choices.columns /= 2;
    while (choices.unroll > 1 &&
           (choices.unroll * choices.team > vectors_ || LoadedWords(choices) > kMaxLoadedWords))
      choices.unroll /= 2;
  }

  double EstimateCycles(const Choices& choices) const {
    const auto sums = static_cast<double>(rows_ * choices.columns);
    const auto steps = static_cast<double>(CeilDiv(vectors_, choices.team));
    const auto lanes = static_cast<double>(depth_.lanes());
    const double step = sums * lanes + static_cast<double>(rows_) * row_load_ +
                        4 * static_cast<double>(choices.columns);
    const double joining = Team::ReduceCycles(choices.team, 1);
    const double waste = std::max(1.0, 8 / (static_cast<double>(choices.team) * lanes));
    const auto blocks =
        static_cast<double>(CeilDiv(Teams(choices) * choices.team, choices.threads));
    const double element = SizeOf(form_.b.dtype());
    const auto depth = static_cast<double>(form_.depth);
    const double weights = static_cast<double>(form_.batches * form_.columns) * depth * element;
    return form_.other_cycles +
           LaunchCycles(
               form_.gpu,
               {.blocks = blocks,
                .threads = choices.threads,
                .registers = 24 + rows_ * choices.columns + LoadedWords(choices),
                .issue = 30 + steps * step + sums * joining / 8,
                .waiting = joining +
                           kMemoryLatency * std::ceil(steps / static_cast<double>(choices.unroll)),
                .memory_bytes = weights * waste,
                .cached_bytes = weights + blocks * form_.row_count * depth * element});
  }

  Program Lower(const Choices& choices) const {
    return form_.Lower([&](ProgramBuilder& program) {
      const Axes outputs = form_.batch + Axes{form_.column};
      const Expr b = PackDensely(program, outputs + form_.nest.reduced, form_.b);
      const Walk columns(outputs, choices.columns);
      const int64_t teams = choices.threads / choices.team;
      LoopBuilder& loops = program.loops();
      loops.Launch({CeilDiv(columns.count(), teams), choices.threads},
                   [&](const Expr& block, const Expr& thread) {
                     const Team team{thread, choices.threads, choices.team};
                     const Expr position = loops.Let("position", block * teams + team.Number());
                     LowerColumns(loops, b, team, choices.unroll,
                                  columns.At(loops, Min(position, columns.count() - 1)),
                                  IsInside(position, columns.count(), teams));
                   });
    });
  }

 private:
  int64_t Teams(const Choices& choices) const {
    return form_.batches * form_.columns / choices.columns;
  }

  int64_t LoadedWords(const Choices& choices) const {
    return (rows_ + choices.columns) * choices.unroll * depth_.lanes() *
           SizeOf(form_.nest.term.dtype()) / 4;
  }

  Bindings RowAt(int64_t row) const { return PointAt(form_.rows, row); }

  void LowerColumns(LoopBuilder& loops, const Expr& b, const Team& team, int64_t unroll,
                    const Walk::Place& columns, const Expr& inside) const {
    const int count = columns.piece.lanes;
    const auto point = [&](int64_t sum) {
      return columns.point + RowAt(sum / count) +
             Bindings{{columns.axis, columns.piece.start + sum % count}};
    };
    std::vector<RunningTotal> sums;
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
  return MakeSketch(GpuGemvSketch(std::move(*product)));
}

}  // namespace tunesmith
