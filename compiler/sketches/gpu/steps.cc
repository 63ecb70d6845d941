// A recurrent layer in one launch. A block takes a sample through all the steps, with what passes
// between its stages in shared memory. Small teams run along the rows of the weights, which stay in
// L1 if they fit.

#include <algorithm>
#include <cmath>

#include "compiler/forms/recurrence.h"
#include "compiler/sketches/decisions.h"
#include "compiler/tiles/gpu/costs.h"
#include "compiler/tiles/gpu/threads.h"

namespace tunesmith {
namespace {

constexpr int64_t kMostThreads = 1024;
constexpr int64_t kMostFetchedAhead = 4;  // By one thread.

// A read or a write of a temporary.
struct Touch {
  int buffer;
  bool writes;
  bool is_own;  // Each element is touched by the thread that has the point of that number.

  bool RacesWith(const Touch& other) const {
    return buffer == other.buffer && (writes || other.writes) && !(is_own && other.is_own);
  }
};

std::vector<Touch> TouchesOf(const Nest& nest, int first_temporary) {
  const Expr point = Ravel(VariablesOf(nest.spatial), ExtentsOf(nest.spatial));
  std::vector<Touch> touches;
  const auto add = [&](int buffer, bool writes, const Expr& index) {
    if (buffer >= first_temporary)
      touches.push_back({buffer, writes, nest.reducer == Reducer::kNone && Same(index, point)});
  };
  add(nest.operand, true, nest.at[0]);
  for (const Expr& e : {nest.term, nest.value}) {
    if (!e.defined()) continue;
    for (const Expr& load : FindAll(e, Op::kLoad)) add(SourceOf(load), false, load.arg(0));
  }
  return touches;
}

// For each nest, whether a barrier has to come before it. The second lap finds those between steps.
std::vector<bool> BarriersFor(const std::vector<Nest>& nests, int first_temporary) {
  std::vector<bool> barriers(nests.size());
  std::vector<Touch> unordered;
  for (size_t turn = 0; turn < 2 * nests.size(); ++turn) {
    const size_t index = turn % nests.size();
    const std::vector<Touch> touches = TouchesOf(nests[index], first_temporary);
    if (std::ranges::find_first_of(touches, unordered, &Touch::RacesWith) != touches.end())
      barriers[index] = true;
    if (barriers[index]) unordered.clear();
    unordered.insert(unordered.end(), touches.begin(), touches.end());
  }
  return barriers;
}

class GpuStepsSketch {
 public:
  static constexpr std::string_view kName = "gpu_steps";
  static constexpr int kVersion = 1;

  struct Choices {
    int64_t threads;
    int64_t lanes;
    int64_t team;
    int64_t unroll;
  };

  GpuStepsSketch(Recurrence form, const GpuModel& gpu)
      : form_(std::move(form)),
        gpu_(gpu),
        step_(form_.workload.steps[0]),
        first_temporary_(ArgumentCount(form_.workload)) {
    for (const Stage& stage : form_.workload.stages) {
      const Nest& nest = nests_.emplace_back(CanonicalNest(form_.workload, stage));
      most_points_ = std::max(most_points_, PointsIn(nest.spatial));
      depth_ = std::max(depth_, PointsIn(nest.reduced));
      widest_ = std::max(widest_, Walk(nest.reduced, 4).lanes());
    }
    barriers_ = BarriersFor(nests_, first_temporary_);
  }

  Decisions<Choices> Declare() const {
    return {{"threads", &Choices::threads, PowersOfTwo(kWarpSize, kMostThreads)},
            {"lanes", &Choices::lanes, {1, 2, 4}},
            {"team", &Choices::team, PowersOfTwo(1, kWarpSize)},
            {"unroll", &Choices::unroll, {1, 2, 4}}};
  }

  void Legalize(Choices& choices) const {
    choices.lanes = std::min(choices.lanes, widest_);
    const auto covers = [&](int64_t vectors) {
      return static_cast<double>(vectors * choices.lanes) >= depth_;
    };
    while (choices.team > 1 && covers(choices.team / 2)) choices.team /= 2;
    while (choices.unroll > 1 && covers(choices.team * choices.unroll / 2)) choices.unroll /= 2;
    while (choices.threads > kWarpSize && static_cast<double>(choices.threads) / 2 >=
                                              most_points_ * static_cast<double>(choices.team))
      choices.threads /= 2;
  }

  // Nothing hides a step's waits but the other blocks of a multiprocessor.
  double EstimateCycles(const Choices& choices) const {
    constexpr double kNearLatency = 40;  // Of shared memory, L1 and a barrier.
    constexpr double kL2Latency = 250;
    constexpr double kL1Bytes = 96 << 10;
    constexpr double kSectorBytes = 32;
    constexpr double kL2BytesPerCycle = 48;  // That one multiprocessor can take.
    const auto [threads, lanes, team, unroll] = choices;
    double issue = 0;
    double waiting = kNearLatency * static_cast<double>(std::ranges::count(barriers_, true));
    double from_l2 = 0;
    for (const Nest& nest : nests_) {
      const bool reduces = nest.reducer != Reducer::kNone;
      const double points = PointsIn(nest.spatial);
      const double rounds = std::ceil(points * static_cast<double>(reduces ? team : 1) /
                                      static_cast<double>(threads));
      issue += rounds * InstructionsFor(nest.value, Walk(nest.spatial, 1).last(), 1);
      waiting += rounds * kNearLatency;
      if (!reduces) continue;
      const double element = SizeOf(nest.term.dtype());
      const double bytes = points * PointsIn(nest.reduced) * element;
      const double steps = std::ceil(PointsIn(nest.reduced) / static_cast<double>(team * lanes));
      const double joining = Team::ReduceCycles(team, 1);
      // A warp's load takes a cycle for each line that it touches.
      const double lines = static_cast<double>(kWarpSize) / static_cast<double>(team);
      issue += rounds * (joining / 8 + steps * (2 + static_cast<double>(lanes) + 4 * lines));
      waiting += rounds * (joining + (bytes > kL1Bytes ? kL2Latency : kNearLatency) *
                                         std::ceil(steps / static_cast<double>(unroll)));
      if (bytes > kL1Bytes)
        from_l2 +=
            bytes * std::max(1.0, kSectorBytes / (element * static_cast<double>(team * lanes)));
    }
    const double steps = PointsIn({step_});
    const double blocks = std::max(1.0, PointsIn({form_.sample}));
    return LaunchCycles(gpu_, {.blocks = blocks,
                               .threads = threads,
                               .registers = 32 + 2 * lanes * unroll,
                               .issue = steps * issue,
                               .waiting = steps * std::max(waiting, from_l2 / kL2BytesPerCycle),
                               .cached_bytes = steps * blocks * from_l2});
  }

  Program Lower(const Choices& choices) const {
    ProgramBuilder program(form_.workload, ProgramBuilder::Temporaries::kNone);
    LoopBuilder& loops = program.loops();
    loops.Launch(
        {form_.sample.extent, choices.threads}, [&](const Expr& block, const Expr& thread) {
          for (int index = first_temporary_; index < form_.workload.operands.size(); ++index) {
            const Operand& temporary = form_.workload.operands[index];
            Check(loops.Shared(temporary.dtype, AsInteger(SpanOf(temporary)).value()) == index,
                  "a temporary has another number than its buffer");
          }
          LowerSample({loops, choices, thread, {{form_.sample.variable, block}}});
        });
    return std::move(program).Finish();
  }

 private:
  struct Context {
    LoopBuilder& loops;
    Choices choices;
    Expr thread;
    Bindings known;
  };

  void LowerSample(const Context& block) const {
    LoopBuilder& loops = block.loops;
    const auto at_step = [&](const Expr& step) {
      return Context{loops, block.choices, block.thread,
                     block.known + Bindings{{step_.variable, step}}};
    };
    std::vector<Exprs> ahead(nests_.size());
    for (size_t index = 0; index < nests_.size(); ++index) {
      for (const Expr& value : Fetch(at_step(0), nests_[index]))
        ahead[index].push_back(loops.Assignable("ahead", value));
    }
    const Expr last = step_.extent - 1;
    loops.For("step", step_.extent, [&](const Expr& step) {
      for (size_t index = 0; index < nests_.size(); ++index) {
        const Nest& nest = nests_[index];
        if (barriers_[index]) loops.Barrier();
        if (!ahead[index].empty()) {
          Deliver(at_step(step), nest, ahead[index]);
          const Exprs next = Fetch(at_step(Min(step + 1, last)), nest);
          for (size_t round = 0; round < next.size(); ++round)
            loops.Assign(ahead[index][round], next[round]);
        } else if (nest.reducer != Reducer::kNone) {
          LowerReduction(at_step(step), nest);
        } else {
          // Each step would write over a last state.
          const bool is_last_state = nest.operand == 0 && !DependsOn(nest.at[0], step_.variable);
          loops.If(Or(Bool(!is_last_state), Equal(step, last)),
                   [&] { LowerMap(at_step(step), nest); });
        }
      }
    });
  }

  // A thread's values of a nest that only reads the step's inputs. They are loaded a step early, so
  // that no step waits for memory. None for any other nest.
  Exprs Fetch(const Context& context, const Nest& nest) const {
    const Walk points(nest.spatial, 1);
    const int64_t threads = context.choices.threads;
    const int64_t rounds = AsInteger(CeilDiv(points.count(), threads)).value();
    if (nest.reducer != Reducer::kNone || nest.operand == 0 || rounds > kMostFetchedAhead ||
        TouchesOf(nest, first_temporary_).size() > 1)
      return {};
    Exprs values;
    for (int64_t round = 0; round < rounds; ++round) {
      const Expr position = Min(round * threads + context.thread, points.count() - 1);
      values.push_back(points.At(context.loops, position)(nest.value, context.known));
    }
    return values;
  }

  static void Deliver(const Context& context, Nest nest, const Exprs& values) {
    const Walk points(nest.spatial, 1);
    for (size_t round = 0; round < values.size(); ++round) {
      const Expr position = static_cast<int64_t>(round) * context.choices.threads + context.thread;
      nest.value = values[round];
      context.loops.If(Less(position, points.count()), [&] {
        StoreResults(context.loops, nest, points.At(context.loops, position), context.known, {});
      });
    }
  }

  static void LowerMap(const Context& context, const Nest& nest) {
    const Walk points(nest.spatial, 1);
    ForEveryNth(context.loops, context.thread, context.choices.threads, points.count(), 1,
                [&](const Expr& position) {
                  StoreResults(context.loops, nest, points.At(context.loops, position),
                               context.known, {});
                });
  }

  static void LowerReduction(const Context& context, const Nest& nest) {
    LoopBuilder& loops = context.loops;
    const Choices& choices = context.choices;
    const Walk points(nest.spatial, 1);
    const Walk terms(nest.reduced, choices.lanes);
    const Team team{context.thread, choices.threads, choices.team};
    const int64_t teams = choices.threads / choices.team;
    loops.For("round", CeilDiv(points.count(), teams), [&](const Expr& round) {
      const Expr position = loops.Let("position", round * teams + team.Number());
      // A team past the end repeats the last point, since its threads have to join in shuffles.
      const Walk::Place place = points.At(loops, Min(position, points.count() - 1));
      const RunningTotal own(loops, nest.reducer,
                             {nest.term.dtype(), static_cast<int>(terms.lanes())},
                             terms.count() / team.size);
      ForEveryNth(loops, team.Member(), team.size, terms.count(), choices.unroll,
                  [&](const Expr& term) {
                    own.Add(terms.At(loops, term)(nest.term, context.known + place.point));
                  });
      const Expr total = team.Reduce(loops, nest.reducer, own.TotalOfLanes());
      loops.If(And(IsInside(position, points.count(), teams), Equal(team.Member(), 0)),
               [&] { StoreResults(loops, nest, place, context.known, total); });
    });
  }

  Recurrence form_;
  GpuModel gpu_;
  Axis step_;
  int first_temporary_;
  std::vector<Nest> nests_;
  std::vector<bool> barriers_;
  double most_points_ = 1;
  double depth_ = 1;
  int64_t widest_ = 1;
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
