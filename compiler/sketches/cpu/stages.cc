// The sketch that fits every workload: its stages in turn, each in vectors and in parallel.

#include <algorithm>

#include "compiler/loops/inline.h"
#include "compiler/sketches/decisions.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/vector_nest.h"

namespace tunesmith {
namespace {

class StagesSketch {
 public:
  static constexpr std::string_view kName = "stages";
  static constexpr int kVersion = 3;

  struct Choices {
    int64_t vectors;
    int64_t tasks;
  };

  StagesSketch(const Workload& workload, const Target& target)
      : workload_(workload), target_(target) {
    for (const Stage& stage : workload.stages)
      nests_.emplace_back(CanonicalNest(workload, stage), target);
    // Other sketches count the time to fetch a product's weights, so this one must too.
    const bool has_product = std::ranges::any_of(workload.stages, [](const Stage& stage) {
      return stage.reducer == Reducer::kSum && stage.term.op() == Op::kMul;
    });
    for (const Operand& operand : workload.operands) {
      if (operand.role == Operand::Role::kTemporary)
        fetch_cycles_ += HandoverCycles(target, operand) * target.threads;
      if (!has_product || operand.role != Operand::Role::kConstant) continue;
      fetch_cycles_ += static_cast<double>(Typical(SpanOf(operand)) * SizeOf(operand.dtype)) *
                       kMemoryCyclesPerByte /
                       (static_cast<double>(workload.repeats) * PointsIn(workload.steps));
    }
  }

  Decisions<Choices> Declare() const {
    return {{"vectors", &Choices::vectors, {1, 2, 4, 8}},
            {"tasks", &Choices::tasks,
             workload_.steps.empty() ? TasksPerThread(target_) : ChoiceList{0}}};
  }

  void Legalize(Choices&) const {}

  double EstimateCycles(const Choices& choices) const {
    double cycles = fetch_cycles_ / static_cast<double>(choices.tasks > 0 ? target_.threads : 1);
    for (const VectorNest& nest : nests_) cycles += nest.EstimateCycles(OptionsFor(choices));
    return cycles * PointsIn(workload_.steps);
  }

  Program Lower(const Choices& choices) const {
    ProgramBuilder program(workload_);
    for (const VectorNest& nest : nests_) nest.Lower(program.loops(), OptionsFor(choices));
    return {Repeated(std::move(program).Finish().kernel, workload_.steps)};
  }

 private:
  VectorNest::Options OptionsFor(const Choices& choices) const {
    return {choices.vectors, TaskCount(target_, choices.tasks)};
  }

  Workload workload_;
  Target target_;
  std::vector<VectorNest> nests_;
  double fetch_cycles_ = 0;
};

}  // namespace

std::unique_ptr<Sketch> FitStages(const Workload& workload, const Target& target) {
  return MakeSketch(StagesSketch(workload, target));
}

}  // namespace tunesmith
