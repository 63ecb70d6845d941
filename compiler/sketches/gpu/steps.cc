// A recurrent layer in one launch. A block takes one sample and one direction through all the
// steps.

#include <algorithm>

#include "compiler/forms/recurrence.h"
#include "compiler/sketches/decisions.h"
#include "compiler/tiles/gpu/step_loop.h"

namespace tunesmith {
namespace {

class GpuStepsSketch {
 public:
  static constexpr std::string_view kName = "gpu_steps";
  static constexpr int kVersion = 1;

  using Choices = StepLoop::Options;

  GpuStepsSketch(Recurrence form, const GpuModel& gpu) : form_(std::move(form)), gpu_(gpu) {
    for (const std::vector<Stage>& stages : form_.strands)
      strands_.emplace_back(form_.workload, stages);
  }

  Decisions<Choices> Declare() const {
    return {{"threads", &Choices::threads, PowersOfTwo(kWarpSize, 1024)},
            {"lanes", &Choices::lanes, {1, 2, 4}},
            {"team", &Choices::team, PowersOfTwo(1, kWarpSize)},
            {"unroll", &Choices::unroll, {1, 2, 4}}};
  }

  // The directions of a layer have the same sizes, so the first speaks for both.
  void Legalize(Choices& choices) const { choices = strands_[0].Fit(choices); }

  double EstimateCycles(const Choices& choices) const {
    LaunchCost cost = strands_[0].CostOfBlock(choices);
    cost.blocks = std::max(1.0, PointsIn({form_.sample})) * static_cast<double>(strands_.size());
    cost.cached_bytes *= cost.blocks;
    return LaunchCycles(gpu_, cost);
  }

  Program Lower(const Choices& choices) const {
    ProgramBuilder program(form_.workload, ProgramBuilder::Temporaries::kNone);
    LoopBuilder& loops = program.loops();
    const int64_t strands = std::ssize(strands_);
    const LoopBuilder::Grid grid{form_.sample.extent * strands, choices.threads};
    loops.Launch(grid, [&](const Expr& block, const Expr& thread) {
      AddTemporaries(loops);
      for (int64_t index = 0; index < strands; ++index) {
        loops.If(Equal(block % strands, index), [&] {
          strands_[index].Lower(loops, choices, thread, {{form_.sample.variable, block / strands}});
        });
      }
    });
    return std::move(program).Finish();
  }

 private:
  void AddTemporaries(LoopBuilder& loops) const {
    const std::vector<Operand>& operands = form_.workload.operands;
    for (int index = ArgumentCount(form_.workload); index < operands.size(); ++index) {
      const int64_t elements = AsInteger(SpanOf(operands[index])).value();
      Check(loops.Shared(operands[index].dtype, elements) == index,
            "a temporary has another number than its buffer");
    }
  }

  Recurrence form_;
  GpuModel gpu_;
  std::vector<StepLoop> strands_;
};

int64_t TemporaryBytes(const Workload& workload) {
  int64_t bytes = 0;
  for (const Operand& operand : workload.operands) {
    if (operand.role == Operand::Role::kTemporary)
      bytes += AsInteger(SpanOf(operand)).value() * SizeOf(operand.dtype) + kWidestAccess;
  }
  return bytes;
}

}  // namespace

std::unique_ptr<Sketch> FitGpuSteps(const Workload& workload, const Target& target) {
  std::optional<Recurrence> form = MatchRecurrence(workload);
  if (!form || TemporaryBytes(form->workload) > target.gpu->shared_bytes) return nullptr;
  return MakeSketch(GpuStepsSketch(std::move(*form), *target.gpu));
}

}  // namespace tunesmith
