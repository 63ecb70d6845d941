// The sketch that fits every workload on a GPU: a launch for each stage.

#include "compiler/sketches/sketch.h"
#include "compiler/tiles/gpu/thread_nest.h"

namespace tunesmith {
namespace {

ThreadNest::Options OptionsFor(const Choices& choices) {
  return {choices[0], choices[1], choices[2], choices[3], choices[4]};
}

class GpuStagesSketch final : public Sketch {
 public:
  GpuStagesSketch(const Workload& workload, const GpuModel& gpu) : workload_(workload) {
    for (const Stage& stage : workload.stages)
      nests_.emplace_back(CanonicalNest(workload, stage), gpu);
  }

  std::string_view name() const override { return "gpu_stages"; }
  int version() const override { return 1; }

  std::vector<Decision> Decisions() const override {
    return {{"threads", PowersOfTwo(64, kMaxBlockSize)},
            {"lanes", {1, 2, 4}},
            {"team", PowersOfTwo(1, kMaxBlockSize)},
            {"parts", PowersOfTwo(1, 256)},
            {"unroll", {1, 2, 4, 8}}};
  }

  // Each becomes the most that any stage uses.
  void Legalize(Choices& choices) const override {
    const ThreadNest::Options wanted = OptionsFor(choices);
    choices = {wanted.threads, 1, 1, 1, 1};
    for (const ThreadNest& nest : nests_) {
      const ThreadNest::Options used = nest.Fit(wanted);
      for (size_t index = 1;
           const int64_t value : {used.lanes, used.team, used.parts, used.unroll}) {
        choices[index] = std::max(choices[index], value);
        ++index;
      }
    }
  }

  double EstimateCycles(const Choices& choices) const override {
    double cycles = 0;
    for (const ThreadNest& nest : nests_) cycles += nest.EstimateCycles(OptionsFor(choices));
    return cycles;
  }

  Program Lower(const Choices& choices) const override {
    ProgramBuilder program(workload_);
    for (const ThreadNest& nest : nests_) nest.Lower(program.loops(), OptionsFor(choices));
    return std::move(program).Finish();
  }

 private:
  Workload workload_;
  std::vector<ThreadNest> nests_;
};

}  // namespace

std::unique_ptr<Sketch> FitGpuStages(const Workload& workload, const Target& target) {
  return std::make_unique<GpuStagesSketch>(workload, *target.gpu);
}

}  // namespace tunesmith
