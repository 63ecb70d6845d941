// One row times large constant weights, which takes as long as reading them. After a ReLU much of
// the row is zero, and the weights that meet a zero are not read.

#include <algorithm>
#include <cmath>

#include "compiler/expr/size.h"
#include "compiler/forms/contraction.h"
#include "compiler/sketches/decisions.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/long_sum.h"
#include "compiler/tiles/sparse_product.h"
#include "support/job.h"

namespace tunesmith {
namespace {

constexpr DType kFloat = DType::kF32;
// Smaller weights come from a cache, and narrower rows are fetched along with their neighbours.
constexpr int64_t kLeastWeights = 1 << 20;
constexpr int64_t kLeastWidth = 256;
constexpr int64_t kMaxDepth = kLongSum * kLongSum;  // The blocks are added in one sequence.

class SparseRowSketch {
 public:
  static constexpr std::string_view kName = "sparse_row";
  static constexpr int kVersion = 2;

  struct Choices {
    int64_t panels;
    int64_t streams;
  };

  SparseRowSketch(Contraction form, Target target)
      : form_(std::move(form)),
        target_(std::move(target)),
        depth_(PointsIn(form_.nest.reduced)),
        columns_(*AsInteger(form_.column.extent)) {}

  Decisions<Choices> Declare() const {
    return {{"panels", &Choices::panels, UpTo(std::min<int64_t>(columns_ / kLeastWidth, 64))},
            {"streams", &Choices::streams, {4, 6, 8, 12, 16}}};
  }

  void Legalize(Choices&) const {}

  double EstimateCycles(const Choices& choices) const {
    constexpr double kRowStartCycles = 60;
    constexpr double kBestStreams = 12;
    const auto panels = static_cast<double>(choices.panels);
    const auto width = static_cast<double>(SparsePanelWidth(columns_, choices.panels));
    const auto streams = static_cast<double>(choices.streams);
    const double bytes = width * sizeof(float);
    const double pace = 1 + 0.005 * std::abs(streams - kBestStreams);
    const double row =
        bytes * (kMemoryCyclesPerByte * pace + 2 * CyclesPerByte(target_, bytes) / streams) +
        kRowStartCycles;
    return 3 * depth_ +
           ParallelCycles(target_, panels * depth_ * (1 - kShareOfZeros) * row, choices.panels);
  }

  Program Lower(const Choices& choices) const {
    return LowerSparseProduct(form_, target_, choices.panels, choices.streams);
  }

 private:
  Contraction form_;
  Target target_;
  double depth_;
  int64_t columns_;
};

}  // namespace

std::unique_ptr<Sketch> FitSparseRow(const Workload& workload, const Target& target) {
  std::optional<Contraction> form = MatchContraction(workload);
  if (!form || !form->is_regular() || !form->rows.empty() || !form->batch.empty() ||
      form->a.dtype() != kFloat || form->b.dtype() != kFloat ||
      !PacksAtCompileTime(workload, SourceOf(form->b)))
    return nullptr;
  const int64_t depth = *AsInteger(Product(ExtentsOf(form->nest.reduced)));
  const int64_t columns = *AsInteger(form->column.extent);
  if (columns < kLeastWidth || depth > kMaxDepth || depth * columns < kLeastWeights) return nullptr;
  return MakeSketch(SparseRowSketch(std::move(*form), target));
}

}  // namespace tunesmith
