// The sketch that fits every workload on a GPU: a launch for each stage, but one for the pieces
// of a concatenation.

#include <algorithm>
#include <span>

#include "compiler/expr/patterns.h"
#include "compiler/expr/size.h"
#include "compiler/loops/inline.h"
#include "compiler/sketches/decisions.h"
#include "compiler/tiles/gpu/thread_nest.h"

namespace tunesmith {
namespace {

// Whether all that `a` writes lies before all that `b` does, along some axis.
bool WritesBefore(const Stage& a, const Stage& b) {
  Bindings last_of_a;
  for (const auto& [variable, extent] : a.spatial) last_of_a.emplace_back(variable, extent - 1);
  const Bindings first_of_b = Bind(VariablesOf(b.spatial), Exprs(b.spatial.size(), 0));
  for (size_t axis = 0; axis < a.at.size(); ++axis) {
    if (!RisesEvenly(a.at[axis], a.spatial) || !RisesEvenly(b.at[axis], b.spatial)) continue;
    const Expr gap = Substitute(b.at[axis], first_of_b) - Substitute(a.at[axis], last_of_a);
    if (RangeOf(Canonical(gap)).min > 0) return true;
  }
  return false;
}

// How many of the first stages can run at once, since they fill different pieces of one operand.
size_t CountPieces(std::span<const Stage> stages) {
  constexpr size_t kMostPieces = 16;
  const auto is_piece = [&](const Stage& stage) {
    return stage.reducer == Reducer::kNone && stage.operand == stages[0].operand &&
           std::ranges::count(ReadsOf(stage), stage.operand, SourceOf) == 0;
  };
  size_t count = 1;
  for (; count < std::min(stages.size(), kMostPieces) && is_piece(stages[count]); ++count) {
    const auto is_apart = [&](const Stage& earlier) {
      return is_piece(earlier) && WritesBefore(earlier, stages[count]);
    };
    if (!std::ranges::all_of(stages.first(count), is_apart)) break;
  }
  return count;
}

// One launch with the blocks of several, which have as many threads and no shared memory.
void LaunchTogether(LoopBuilder& loops, Block launches) {
  if (launches.size() < 2) return loops.Append(std::move(launches));
  Exprs starts = {0};
  for (const Statement& launch : launches)
    starts.push_back(starts.back() + std::get<Launch>(launch).blocks);
  const int64_t threads = std::get<Launch>(launches[0]).threads;
  loops.Launch({starts.back(), threads}, [&](const Expr& block, const Expr& thread) {
    for (size_t index = 0; index < launches.size(); ++index) {
      const Launch& own = std::get<Launch>(launches[index]);
      loops.If(And(LessEqual(starts[index], block), Less(block, starts[index + 1])), [&] {
        // The bounds tell the emitter its range.
        const Expr number = Max(Min(block - starts[index], own.blocks - 1), 0);
        loops.Append({Let{own.block, number}, Let{own.thread, thread}});
        loops.Append(own.body);
      });
    }
  });
}

class GpuStagesSketch {
 public:
  static constexpr std::string_view kName = "gpu_stages";
  static constexpr int kVersion = 2;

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
    for (const Stage& stage : workload_.stages)
      cycles += PointsIn(stage.spatial + stage.reduced) / kWarpSize;
    return cycles * PointsIn(workload_.steps) * kMaxBlockSize /
           static_cast<double>(choices.threads);
  }

  Program Lower(const Choices& choices) const {
    ProgramBuilder program(workload_);
    LoopBuilder& loops = program.loops();
    for (size_t next = 0; next < nests_.size();) {
      const size_t end = next + CountPieces(std::span(workload_.stages).subspan(next));
      LaunchTogether(loops, loops.Collect([&] {
        while (next < end) nests_[next++].Lower(loops, choices);
      }));
    }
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
