// A workload of several parts: one after the other, each under a sketch of its own. Each way to
// give the parts their sketches is a sketch.

#include <numeric>
#include <utility>

#include "compiler/backend.h"
#include "compiler/sketches/ensemble.h"

namespace tunesmith {
namespace {

constexpr size_t kMostWays = 8;

class InTurnSketch final : public Sketch {
 public:
  InTurnSketch(Workload workload, const Target& target, Ensemble parts)
      : Sketch(parts.Name(), parts.Version(), parts.Decisions()),
        workload_(std::move(workload)),
        parts_(std::move(parts)) {
    for (const auto& [part, sketch] : parts_.members()) {
      if (part.operands[0] != 0)
        handover_cycles_ += BackendOf(target).handover_cycles(target, part.workload.operands[0]);
    }
  }

  void Legalize(ChoiceList& choices) const override { parts_.Legalize(choices); }
  ChoiceList Favourite() const override { return parts_.Favourite(); }

  double EstimateCycles(const ChoiceList& choices) const override {
    const std::vector<double> cycles = parts_.EstimateCycles(choices);
    return std::accumulate(cycles.begin(), cycles.end(), handover_cycles_);
  }

  double ArithmeticShare(const ChoiceList& choices) const override {
    return parts_.ArithmeticShare(choices);
  }

  Program Lower(const ChoiceList& choices) const override {
    ProgramBuilder program(workload_, ProgramBuilder::Temporaries::kNone);
    const std::vector<Placement> buffers = PlaceOperands(program, workload_, parts_);
    for (const Subprogram& part : parts_.Lower(program, choices)) part.Run(buffers);
    return std::move(program).Finish();
  }

 private:
  Workload workload_;
  Ensemble parts_;
  double handover_cycles_ = 0;
};

}  // namespace

Sketches ComposeInTurn(const Workload& workload, const Target& target) {
  if (workload.stages.size() == 1 || !workload.steps.empty()) return {};
  const std::vector<Part> parts = PartsOf(workload);
  if (parts.size() == 1) return {};

  std::vector<std::vector<Ensemble::Member>> ways(1);
  for (const Part& part : parts) {
    const auto earlier = std::exchange(ways, {});
    for (const std::shared_ptr<const Sketch>& sketch : SketchesFor(part, target)) {
      if (ways.size() + earlier.size() > kMostWays) break;
      for (const auto& way : earlier) ways.emplace_back(way).push_back({part, sketch});
    }
  }
  Sketches sketches;
  for (auto& way : ways)
    sketches.push_back(std::make_unique<InTurnSketch>(workload, target, Ensemble(std::move(way))));
  return sketches;
}

}  // namespace tunesmith
