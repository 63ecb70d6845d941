// A few rows times a tensor that has each column's elements side by side, as a token's queries meet
// all the keys. To pack that tensor would take longer than the product.

#include <algorithm>

#include "compiler/sketches/decisions.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/dot_products.h"

namespace tunesmith {
namespace {

constexpr int64_t kMostRows = 8;
constexpr int64_t kMostDepth = 256;  // It is one piece of straight code.

class DotsSketch {
 public:
  static constexpr std::string_view kName = "dots";
  static constexpr int kVersion = 1;

  struct Choices {
    int64_t rows;
    int64_t ahead;
    int64_t tasks;
  };

  DotsSketch(Contraction form, const Target& target)
      : form_(std::move(form)),
        target_(target),
        lanes_(LanesOf(target, form_.nest.term.dtype())),
        rows_(std::max<int64_t>(static_cast<int64_t>(PointsIn(form_.rows)), 1)) {}

  Decisions<Choices> Declare() const {
    return {{"rows", &Choices::rows, UpTo(rows_)},
            {"ahead", &Choices::ahead, {0, 8, 16, 32}},
            {"tasks", &Choices::tasks, TasksPerThread(target_)}};
  }

  void Legalize(Choices& choices) const {
    choices.rows = CeilDiv(rows_, CeilDiv(rows_, choices.rows));
  }

  double EstimateCycles(const Choices& choices) const {
    constexpr double kLaneSumCycles = 3;
    constexpr int64_t kBestLead = 16;
    const double vectors = PointsIn(form_.nest.reduced) / lanes_;
    const double tile = Real(choices.rows) * (vectors / kVectorPipes + kLaneSumCycles) +
                        vectors * (choices.ahead == kBestLead ? 0.25 : 0.5);
    return ParallelCycles(
        target_,
        PointsIn(form_.batch + Axes{form_.column}) * Real(CeilDiv(rows_, choices.rows)) * tile,
        TaskCount(target_, choices.tasks));
  }

  // Every task has a share of each item, since there may be fewer items than threads.
  Program Lower(const Choices& choices) const {
    ProgramBuilder program(form_.workload);
    LoopBuilder& loops = program.loops();
    const DotProducts products{form_, lanes_, choices.rows, choices.ahead};
    const int64_t tasks = TaskCount(target_, choices.tasks);
    loops.Parallel(tasks, [&](const Expr& task) {
      const IndexRange columns = ShareOf(loops, "column", task, tasks, form_.column.extent);
      loops.For(form_.batch,
                [&](const Bindings& item) { products.Multiply(loops, item, columns); });
    });
    return std::move(program).Finish();
  }

 private:
  Contraction form_;
  Target target_;
  int lanes_;
  int64_t rows_;
};

}  // namespace

std::unique_ptr<Sketch> FitDots(const Workload& workload, const Target& target) {
  std::optional<Contraction> form = MatchContraction(workload);
  if (!form || form->nest.reduced.size() > 1 || IsGuarded(form->a) ||
      PointsIn(form->rows) > kMostRows || PacksAtCompileTime(workload, SourceOf(form->b)))
    return nullptr;
  const auto& [step, extent] = form->nest.reduced[0];
  const int64_t depth = AsInteger(extent).value_or(0);
  if (depth < LanesOf(target, form->nest.term.dtype()) || depth > kMostDepth ||
      FixedStrideOf(form->a.arg(0), step) != 1 || FixedStrideOf(form->b.arg(0), step) != 1)
    return nullptr;
  return MakeSketch(DotsSketch(std::move(*form), target));
}

}  // namespace tunesmith
