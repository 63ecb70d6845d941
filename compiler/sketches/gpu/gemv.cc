// A product of a few rows with constant weights, which is bound by reading those once. A team of
// threads runs along the depth of a few columns, for all the rows together.

#include <algorithm>
#include <cmath>

#include "compiler/sketches/decisions.h"
#include "compiler/tiles/gpu/costs.h"
#include "compiler/tiles/gpu/team_product.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr int64_t kMaxRows = 8;
constexpr int64_t kMaxLoadedWords = 128;

class GpuGemvSketch {
 public:
  static constexpr std::string_view kName = "gpu_gemv";
  static constexpr int kVersion = 2;

  using Choices = TeamTiling;

  explicit GpuGemvSketch(GpuProduct product)
      : form_(std::move(product)),
        rows_(static_cast<int64_t>(form_.row_count)),
        depth_(form_.nest.reduced, SizeOf(form_.b.dtype()) < 4 ? 8 : 4),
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
    const double element = SizeOf(form_.b.dtype());
    const double waste = std::max(1.0, 32 / (static_cast<double>(choices.team) * lanes * element));
    const auto blocks =
        static_cast<double>(CeilDiv(Teams(choices) * choices.team, choices.threads));
    const auto depth = static_cast<double>(form_.depth);
    const double weights = static_cast<double>(form_.batches * form_.columns) * depth * element;
    return LaunchCycles(
        form_.gpu, {.blocks = blocks,
                    .threads = choices.threads,
                    .registers = 24 + rows_ * choices.columns + LoadedWords(choices),
                    .issue = 30 + steps * step + sums * joining / 8,
                    .waiting = joining + kMemoryLatency *
                                             std::ceil(steps / static_cast<double>(choices.unroll)),
                    .memory_bytes = weights * waste,
                    .cached_bytes = weights + blocks * form_.row_count * depth * element});
  }

  Program Lower(const Choices& choices) const {
    ProgramBuilder program(form_.workload);
    LowerTeamProduct(program, form_, depth_, choices);
    return std::move(program).Finish();
  }

 private:
  int64_t Teams(const Choices& choices) const {
    return form_.batches * form_.columns / choices.columns;
  }

  int64_t LoadedWords(const Choices& choices) const {
    return (rows_ + choices.columns) * choices.unroll * depth_.lanes() *
           SizeOf(form_.nest.term.dtype()) / 4;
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
  if (!product || !IsFloat(product->nest.term.dtype()) || !product->packs_b ||
      !AsDims(ExtentsOf(product->rows)) || product->row_count > kMaxRows)
    return nullptr;
  return MakeSketch(GpuGemvSketch(std::move(*product)));
}

}  // namespace tunesmith
