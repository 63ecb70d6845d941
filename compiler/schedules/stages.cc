// The sketch that fits every workload: its stages in turn, each in vectors and in parallel.

#include "compiler/schedules/costs.h"
#include "compiler/schedules/sketch.h"
#include "compiler/schedules/vector_nest.h"

namespace tunesmith {
namespace {

enum : uint8_t { kVectors, kTasks };

class StagesSketch final : public Sketch {
 public:
  StagesSketch(const Workload& workload, const Target& target)
      : workload_(workload), target_(target) {
    for (const Stage& stage : workload.stages)
      nests_.emplace_back(CanonicalNest(workload, stage), target);
  }

  std::string_view name() const override { return "stages"; }
  int version() const override { return 1; }

  std::vector<Decision> Decisions() const override {
    return {{"vectors", {1, 2, 4, 8}}, {"tasks", {0, 1, 4, 16}}};
  }

  void Legalize(Choices& choices) const override {
    if (target_.threads == 1) choices[kTasks] = 0;
  }

  double EstimateCycles(const Choices& choices) const override {
    double cycles = 0;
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
};

}  // namespace

std::unique_ptr<Sketch> FitStages(const Workload& workload, const Target& target) {
  return std::make_unique<StagesSketch>(workload, target);
}

}  // namespace tunesmith
