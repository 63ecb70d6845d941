#include "compiler/tiles/gpu/step_loop.h"

#include <algorithm>
#include <cmath>

namespace tunesmith {
namespace {

using Options = StepLoop::Options;

constexpr int64_t kMostFetchedAhead = 4;  // By one thread.
constexpr double kNearLatency = 40;       // Of shared memory, L1 and a barrier.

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

// Of one step.
struct Context {
  LoopBuilder& loops;
  Options options;
  Expr thread;
  Bindings known;
};

// A thread's values of a nest that only reads the step's inputs. They are loaded a step early, so
// that no step waits for memory. None for any other nest.
Exprs Fetch(const Context& context, const Nest& nest, int first_temporary) {
  const Walk points(nest.spatial, 1);
  const int64_t threads = context.options.threads;
  const int64_t rounds = AsInteger(CeilDiv(points.count(), threads)).value();
  if (nest.reducer != Reducer::kNone || nest.operand == 0 || rounds > kMostFetchedAhead ||
      TouchesOf(nest, first_temporary).size() > 1)
    return {};
  Exprs values;
  for (int64_t round = 0; round < rounds; ++round) {
    const Expr position = Min(round * threads + context.thread, points.count() - 1);
    values.push_back(points.At(context.loops, position)(nest.value, context.known));
  }
  return values;
}

void Deliver(const Context& context, Nest nest, const Exprs& values) {
  const Walk points(nest.spatial, 1);
  for (size_t round = 0; round < values.size(); ++round) {
    const Expr position = static_cast<int64_t>(round) * context.options.threads + context.thread;
    nest.value = values[round];
    context.loops.If(Less(position, points.count()), [&] {
      StoreResults(context.loops, nest, points.At(context.loops, position), context.known, {});
    });
  }
}

void LowerMap(const Context& context, const Nest& nest) {
  const Walk points(nest.spatial, 1);
  ForEveryNth(context.loops, context.thread, context.options.threads, points.count(), 1,
              [&](const Expr& position) {
                StoreResults(context.loops, nest, points.At(context.loops, position), context.known,
                             {});
              });
}

void LowerReduction(const Context& context, const Nest& nest) {
  LoopBuilder& loops = context.loops;
  const Options& options = context.options;
  const Walk points(nest.spatial, 1);
  const Walk terms(nest.reduced, options.lanes);
  const Team team{context.thread, options.threads, options.team};
  const int64_t teams = options.threads / options.team;
  loops.For("round", CeilDiv(points.count(), teams), [&](const Expr& round) {
    const Expr position = loops.Let("position", round * teams + team.Number());
    // A team past the end repeats the last point, since its threads have to join in shuffles.
    const Walk::Place place = points.At(loops, Min(position, points.count() - 1));
    const RunningTotal own(loops, nest.reducer,
                           {nest.term.dtype(), static_cast<int>(terms.lanes())},
                           terms.count() / team.size);
    ForEveryNth(loops, team.Member(), team.size, terms.count(), options.unroll,
                [&](const Expr& term) {
                  own.Add(terms.At(loops, term)(nest.term, context.known + place.point));
                });
    const Expr total = team.Reduce(loops, nest.reducer, own.TotalOfLanes());
    loops.If(And(IsInside(position, points.count(), teams), Equal(team.Member(), 0)),
             [&] { StoreResults(loops, nest, place, context.known, total); });
  });
}

// Adds what a reduction's terms take in one step.
void AddCostOfTerms(const Nest& nest, const Options& options, double rounds, LaunchCost& cost) {
  constexpr double kL2Latency = 250;
  constexpr double kL1Bytes = 96 << 10;
  constexpr double kSectorBytes = 32;
  const auto team = static_cast<double>(options.team);
  const auto lanes = static_cast<double>(options.lanes);
  const double element = SizeOf(nest.term.dtype());
  const double bytes = PointsIn(nest.spatial + nest.reduced) * element;
  const double loads = std::ceil(PointsIn(nest.reduced) / (team * lanes));
  const double joining = Team::ReduceCycles(options.team, 1);
  // A warp's load takes a cycle for each line that it touches.
  const double lines = kWarpSize / team;
  cost.issue += rounds * (joining / 8 + loads * (2 + lanes + 4 * lines));
  cost.waiting += rounds * (joining + (bytes > kL1Bytes ? kL2Latency : kNearLatency) *
                                          std::ceil(loads / static_cast<double>(options.unroll)));
  if (bytes > kL1Bytes)
    cost.cached_bytes += bytes * std::max(1.0, kSectorBytes / (element * team * lanes));
}

}  // namespace

StepLoop::StepLoop(const Workload& workload, const std::vector<Stage>& stages)
    : step_(workload.steps[0]), first_temporary_(ArgumentCount(workload)) {
  for (const Stage& stage : stages) {
    const Nest& nest = nests_.emplace_back(CanonicalNest(workload, stage));
    most_points_ = std::max(most_points_, PointsIn(nest.spatial));
    depth_ = std::max(depth_, PointsIn(nest.reduced));
    widest_ = std::max(widest_, Walk(nest.reduced, 4).lanes());
  }
  barriers_ = BarriersFor(nests_, first_temporary_);
}

Options StepLoop::Fit(Options options) const {
  options.lanes = std::min(options.lanes, widest_);
  const auto covers = [&](int64_t vectors) {
    return static_cast<double>(vectors * options.lanes) >= depth_;
  };
  while (options.team > 1 && covers(options.team / 2)) options.team /= 2;
  while (options.unroll > 1 && covers(options.team * options.unroll / 2)) options.unroll /= 2;
  const double useful = most_points_ * static_cast<double>(options.team);
  while (options.threads > kWarpSize && static_cast<double>(options.threads) >= 2 * useful)
    options.threads /= 2;
  return options;
}

LaunchCost StepLoop::CostOfBlock(const Options& options) const {
  LaunchCost cost{.threads = options.threads, .registers = 32 + 2 * options.lanes * options.unroll};
  cost.waiting = kNearLatency * static_cast<double>(std::ranges::count(barriers_, true));
  for (const Nest& nest : nests_) {
    const bool reduces = nest.reducer != Reducer::kNone;
    const double work = PointsIn(nest.spatial) * static_cast<double>(reduces ? options.team : 1);
    const double rounds = std::ceil(work / static_cast<double>(options.threads));
    cost.issue += rounds * InstructionsFor(nest.value, Walk(nest.spatial, 1).last(), 1);
    cost.waiting += rounds * kNearLatency;
    if (reduces) AddCostOfTerms(nest, options, rounds, cost);
  }
  for (double* part : {&cost.issue, &cost.waiting, &cost.cached_bytes}) *part *= PointsIn({step_});
  return cost;
}

void StepLoop::Lower(LoopBuilder& loops, const Options& options, const Expr& thread,
                     const Bindings& known) const {
  const auto at_step = [&](const Expr& step) {
    return Context{loops, options, thread, known + Bindings{{step_.variable, step}}};
  };
  std::vector<Exprs> ahead(nests_.size());
  for (size_t index = 0; index < nests_.size(); ++index) {
    for (const Expr& value : Fetch(at_step(0), nests_[index], first_temporary_))
      ahead[index].push_back(loops.Assignable("ahead", value));
  }
  const Expr last = step_.extent - 1;
  loops.For("step", step_.extent, [&](const Expr& step) {
    for (size_t index = 0; index < nests_.size(); ++index) {
      const Nest& nest = nests_[index];
      if (barriers_[index]) loops.Barrier();
      if (!ahead[index].empty()) {
        Deliver(at_step(step), nest, ahead[index]);
        const Exprs next = Fetch(at_step(Min(step + 1, last)), nest, first_temporary_);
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

}  // namespace tunesmith
