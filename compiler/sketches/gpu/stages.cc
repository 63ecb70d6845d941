// The sketch that fits every workload on a GPU: a launch for each stage.

#include "compiler/expr/size.h"
#include "compiler/loops/inline.h"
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
            {"parts", &Choices::parts, PowersOfTwo(1, workload_.steps.empty() ? 256 : 1)},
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
    if (workload_.steps.empty()) return cycles;
    // One block does all the work.
    return cycles * PointsIn(workload_.steps) * kMaxBlockSize /
           static_cast<double>(choices.threads);
  }

  Program Lower(const Choices& choices) const {
    ProgramBuilder program(workload_);
    for (const ThreadNest& nest : nests_) nest.Lower(program.loops(), choices);
    return {Repeated(std::move(program).Finish().kernel, workload_.steps)};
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
