// The sketch that fits every workload on a GPU: a launch for each stage.

#include "compiler/sketches/decisions.h"
#include "compiler/tiles/gpu/thread_nest.h"

namespace tunesmith {
namespace {

class GpuStagesSketch {
 public:
  static constexpr std::string_view kName = "gpu_stages";
  static constexpr int kVersion = 1;

  using Choices = ThreadNest::Options;

  GpuStagesSketch(const Workload& workload, const GpuModel& gpu) : workload_(workload) {
    for (const Stage& stage : workload.stages)
      nests_.emplace_back(CanonicalNest(workload, stage), gpu);
  }

  Decisions<Choices> Declare() const {
    return {{"threads", &Choices::threads, PowersOfTwo(64, kMaxBlockSize)},
            {"lanes", &Choices::lanes, {1, 2, 4}},
            {"team", &Choices::team, PowersOfTwo(1, kMaxBlockSize)},
            {"parts", &Choices::parts, PowersOfTwo(1, 256)},
            {"unroll", &Choices::unroll, {1, 2, 4, 8}}};
  }

  // Each becomes the most that any stage uses.
  void Legalize(Choices& choices) const {
    Choices most{choices.threads, 1, 1, 1, 1};
    for (const ThreadNest& nest : nests_) {
      const Choices used = nest.Fit(choices);
      for (const auto field : {&Choices::lanes, &Choices::team, &Choices::parts, &Choices::unroll})
        most.*field = std::max(most.*field, used.*field);
    }
    choices = most;
  }

  double EstimateCycles(const Choices& choices) const {
    double cycles = 0;
    for (const ThreadNest& nest : nests_) cycles += nest.EstimateCycles(choices);
    return cycles;
  }

  Program Lower(const Choices& choices) const {
    ProgramBuilder program(workload_);
    for (const ThreadNest& nest : nests_) nest.Lower(program.loops(), choices);
    return std::move(program).Finish();
  }

 private:
  Workload workload_;
  std::vector<ThreadNest> nests_;
};

}  // namespace

std::unique_ptr<Sketch> FitGpuStages(const Workload& workload, const Target& target) {
  return MakeSketch(GpuStagesSketch(workload, *target.gpu));
}

}  // namespace tunesmith
