// The sketch that fits every workload: its stages in turn, each in vectors and in parallel.

#include <algorithm>

#include "compiler/sketches/sketch.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/vector_nest.h"

namespace tunesmith {
namespace {

enum : uint8_t { kVectors, kTasks };

class StagesSketch final : public Sketch {
 public:
  StagesSketch(const Workload& workload, const Target& target)
      : workload_(workload), target_(target) {
    for (const Stage& stage : workload.stages)
      nests_.emplace_back(CanonicalNest(workload, stage), target);
    // Other sketches count the time to fetch a product's weights, so this one must too.
    const bool has_product = std::ranges::any_of(workload.stages, [](const Stage& stage) {
      return stage.reducer == Reducer::kSum && stage.term.op() == Op::kMul;
    });
    for (const Operand& operand : workload.operands) {
      if (!has_product || operand.role != Operand::Role::kConstant) continue;
      fetch_cycles_ += static_cast<double>(Typical(SpanOf(operand)) * SizeOf(operand.dtype)) *
                       kMemoryCyclesPerByte;
    }
  }

  std::string_view name() const override { return "stages"; }
  int version() const override { return 2; }

  std::vector<Decision> Decisions() const override {
    return {{"vectors", {1, 2, 4, 8}}, {"tasks", {0, 1, 4, 16}}};
  }

  void Legalize(Choices& choices) const override {
    if (target_.threads == 1) choices[kTasks] = 0;
  }

  double EstimateCycles(const Choices& choices) const override {
    double cycles = fetch_cycles_ / static_cast<double>(choices[kTasks] > 0 ? target_.threads : 1);
    for (const VectorNest& nest : nests_) cycles += nest.EstimateCycles(OptionsFor(choices));
    return cycles;
  }

  Program Lower(const Choices& choices) const override {
    ProgramBuilder program(workload_);
    for (const VectorNest& nest : nests_) nest.Lower(program.loops(), OptionsFor(choices));
    return std::move(program).Finish();
  }

 private:
  VectorNest::Options OptionsFor(const Choices& choices) const {
    return {choices[kVectors], TaskCount(target_, choices[kTasks])};
  }

  Workload workload_;
  Target target_;
  std::vector<VectorNest> nests_;
  double fetch_cycles_ = 0;
};

}  // namespace

std::unique_ptr<Sketch> FitStages(const Workload& workload, const Target& target) {
  return std::make_unique<StagesSketch>(workload, target);
}

}  // namespace tunesmith
