// A small recurrent layer: one thread takes its parts in turn, for every step.

#include <numeric>

#include "compiler/expr/size.h"
#include "compiler/sketches/ensemble.h"

namespace tunesmith {
namespace {

class StepsSketch final : public Sketch {
 public:
  StepsSketch(Workload workload, Ensemble parts)
      : Sketch("steps:" + parts.Name(), parts.Version(), parts.Decisions()),
        workload_(std::move(workload)),
        parts_(std::move(parts)) {}

  void Legalize(ChoiceList& choices) const override { parts_.Legalize(choices); }
  ChoiceList Favourite() const override { return parts_.Favourite(); }

  double EstimateCycles(const ChoiceList& choices) const override {
    const std::vector<double> cycles = parts_.EstimateCycles(choices);
    return std::reduce(cycles.begin(), cycles.end()) * PointsIn(workload_.steps);
  }

  Program Lower(const ChoiceList& choices) const override {
    ProgramBuilder program(workload_, ProgramBuilder::Temporaries::kNone);
    const std::vector<Placement> buffers = PlaceOperands(program, workload_, parts_);
    const std::vector<Subprogram> parts = parts_.Lower(program, choices);
    // The second factors are the layer's weights.
    for (const Subprogram& part : parts) part.PrepareAt({buffers});
    program.loops().For(workload_.steps, [&](const Bindings& step) {
      for (const Subprogram& part : parts) part.RunAt({buffers, step});
    });
    return std::move(program).Finish();
  }

 private:
  Workload workload_;
  Ensemble parts_;
};

}  // namespace

Sketches ComposeSteps(const Workload& workload, const Target& target) {
  Sketches sketches;
  if (workload.steps.empty()) return sketches;
  const auto steps = static_cast<int64_t>(PointsIn(workload.steps));
  sketches.push_back(std::make_unique<StepsSketch>(
      workload, Ensemble::ForOneThread(PartsOf(workload), target, steps)));
  return sketches;
}

}  // namespace tunesmith
