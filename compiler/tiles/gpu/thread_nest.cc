#include "compiler/tiles/gpu/thread_nest.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/tiles/gpu/costs.h"
#include "compiler/tiles/gpu/parts.h"

namespace tunesmith {
namespace {

constexpr int64_t kMaxLanes = 4;
constexpr int64_t kSectorBytes = 32;

int64_t PowerOfTwoBelow(double limit) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::clamp(limit, 1.0, 1e9))));
}

void CountInstructions(const Expr& e, const Axis& axis, double (&counts)[2]) {
  counts[0] = InstructionsFor(e, axis, 1);
  counts[1] = InstructionsFor(e, axis, 2) - counts[0];
}

// All members of a team have the same total of each part, so each takes some parts.
Expr JoinParts(LoopBuilder& loops, Reducer reducer, const Team& team, int64_t parts,
               const SplitLaunch::TotalsOfPart& totals) {
  if (parts == 1) return totals(0)[0];
  const RunningTotal joint(loops, reducer, totals(0)[0].type(), parts);
  ForEveryNth(loops, team.Member(), team.size, parts, 8,
              [&](const Expr& part) { joint.Add(totals(part)[0]); });
  return team.Reduce(loops, reducer, joint.Total());
}

}  // namespace

ThreadNest::ThreadNest(Nest nest, const GpuModel& gpu)
    : nest_(std::move(nest)),
      gpu_(gpu),
      points_(PointsIn(nest_.spatial)),
      terms_(PointsIn(nest_.reduced)) {
  const Axis across = Walk(nest_.spatial, 1).last();
  // Even the best access across points is of no use if there are too few to fill a sector.
  along_reduction_ = !nest_.reduced.empty() &&
                     (points_ < 2 || InstructionsFor(nest_.term, nest_.reduced.back(), 1) <
                                         InstructionsFor(nest_.term, across, 1));
  const Walk vectors(along_reduction_ ? nest_.reduced : nest_.spatial, kMaxLanes);
  widest_ = vectors.lanes();

  const Expr result = Load(nest_.operand, nest_.value.dtype(), nest_.at[0]);
  bytes_ = BytesReached(nest_.value, nest_.spatial) + BytesReached(result, nest_.spatial);
  CountInstructions(nest_.value, across, value_instructions_);
  if (nest_.reducer == Reducer::kNone) return;
  bytes_ += BytesReached(nest_.term, nest_.spatial + nest_.reduced);
  for (const Expr& load : FindAll(nest_.term, Op::kLoad)) {
    const int64_t stride =
        FixedStrideOf(load.arg(0), vectors.last().variable).value_or(kSectorBytes);
    term_loads_.push_back({stride * SizeOf(load.dtype()), !DependsOn(load, across.variable)});
  }
  CountInstructions(nest_.term, vectors.last(), term_instructions_);
}

ThreadNest::Options ThreadNest::Fit(Options options) const {
  options.lanes = std::min(options.lanes, widest_);
  double steps = terms_ / static_cast<double>(along_reduction_ ? options.lanes : 1);
  options.team = std::min(options.team, options.threads);
  for (int64_t* share : {&options.team, &options.parts, &options.unroll}) {
    *share = std::min(*share, PowerOfTwoBelow(steps));
    steps /= static_cast<double>(*share);
  }
  return options;
}

double ThreadNest::EstimateCycles(Options options) const {
  options = Fit(options);
  const auto [threads, lanes, team, parts, unroll] = options;
  const auto along = static_cast<double>(along_reduction_ ? lanes : 1);
  const auto across = static_cast<double>(along_reduction_ ? 1 : lanes);
  const int64_t teams = threads / team;
  const double steps = std::ceil(terms_ / along / static_cast<double>(team * parts));
  const double unravelling = 6 * static_cast<double>(nest_.reduced.size());
  const double step =
      term_instructions_[0] + (along * across - 1) * (term_instructions_[1] + 1) + unravelling;
  // Neighbouring threads have to use a whole sector of 32 bytes between them.
  const double together = static_cast<double>((along_reduction_ ? team : teams) * lanes);
  const double useful = std::min(together, along_reduction_ ? terms_ : points_);
  const double waste = std::max(1.0, std::min(8.0, along_reduction_ ? terms_ : points_) / useful);
  double term_bytes = 0;
  for (const auto& [stride_bytes, is_common] : term_loads_) {
    const double bytes = std::clamp<double>(static_cast<double>(stride_bytes),
                                            kSectorBytes / std::max(1.0, useful), kSectorBytes);
    term_bytes += is_common ? bytes / (across * static_cast<double>(teams)) : bytes;
  }
  const double joining = Team::ReduceCycles(team, along_reduction_ ? 1 : teams);

  return LaunchCycles(
      gpu_, {.blocks = std::max(1.0, std::ceil(points_ / across / static_cast<double>(teams))) *
                       static_cast<double>(parts),
             .threads = threads,
             .registers = 24 + 2 * lanes * (unroll + 1),
             .issue = 10 + 6 * static_cast<double>(nest_.spatial.size()) + joining * across / 8 +
                      value_instructions_[0] + (across - 1) * value_instructions_[1] +
                      (nest_.reducer == Reducer::kNone ? 0 : steps * step),
             .waiting = joining +
                        SplitLaunch::JoiningCycles(
                            std::max(std::min<int64_t>(parts, 2), parts / team), 4) +
                        kMemoryLatency * std::ceil(steps / static_cast<double>(unroll)),
             .memory_bytes = bytes_ * waste,
             .cached_bytes = points_ * terms_ * term_bytes});
}

void ThreadNest::Lower(LoopBuilder& loops, Options options) const {
  options = Fit(options);
  const Walk points(nest_.spatial, along_reduction_ ? 1 : options.lanes);
  const Walk terms(nest_.reduced, along_reduction_ ? options.lanes : 1);
  const int64_t teams = options.threads / options.team;
  const int64_t stride = options.team * options.parts;
  const auto team_of = [&](const Expr& thread) {
    return Team{thread, options.threads, options.team, along_reduction_ ? 1 : teams};
  };
  const auto is_inside = [&](const Expr& position) {
    return IsInside(position, points.count(), teams);
  };
  // A team past the end repeats the last point, since its threads have to join in barriers.
  const auto place_at = [&](const Expr& position) {
    return points.At(loops,
                     AsInteger(is_inside(position)) ? position : Min(position, points.count() - 1));
  };

  const auto reduce = [&](const Expr& tile, const Expr& part, const Expr& thread) -> Exprs {
    if (nest_.reducer == Reducer::kNone) return {Expr()};
    const Team team = team_of(thread);
    const Walk::Place place = place_at(tile * teams + team.Number());
    const Type type{nest_.term.dtype(), static_cast<int>(options.lanes)};
    const RunningTotal own(loops, nest_.reducer, type, terms.count() / stride);
    ForEveryNth(loops, part * options.team + team.Member(), stride, terms.count(), options.unroll,
                [&](const Expr& step) {
                  const Walk::Place within = terms.At(loops, step);
                  own.Add(along_reduction_ ? within(nest_.term, place.point)
                                           : place(nest_.term, within.point));
                });
    return {team.Reduce(loops, nest_.reducer, along_reduction_ ? own.TotalOfLanes() : own.Total())};
  };
  const auto finish = [&](const Expr& tile, const Expr& thread, const auto& totals) {
    const Team team = team_of(thread);
    const Expr total = JoinParts(loops, nest_.reducer, team, options.parts, totals);
    const Expr position = tile * teams + team.Number();
    loops.If(And(is_inside(position), Equal(team.Member(), 0)),
             [&] { StoreResults(loops, nest_, place_at(position), {}, total); });
  };
  SplitLaunch{{CeilDiv(points.count(), teams), options.threads}, options.parts}.Write(loops, reduce,
                                                                                      finish);
}

}  // namespace tunesmith
