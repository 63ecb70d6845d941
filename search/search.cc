#include "search/search.h"

#include <algorithm>
#include <cmath>

namespace tunesmith {
namespace {

constexpr size_t kRankedTrials = 12;
constexpr double kExploration = 0.15;
constexpr size_t kParents = 5;

// The more schedules are drawn, the more the estimate decides. Too many would keep proposing the
// neighbours of its one favourite.
constexpr int kDrawsForRanking = 300;
constexpr int kDrawsForMutation = 3;

// The schedule with the best estimate among `wanted` new ones, if `draw` finds any.
template <typename Seen, typename Draw>
std::optional<Schedule> BestOfDraws(const ScheduleSpace& space, const Seen& seen, int wanted,
                                    Draw draw) {
  std::optional<Schedule> best;
  double best_cycles = HUGE_VAL;
  for (int draws_left = 20 * wanted; wanted > 0 && draws_left > 0; --draws_left) {
    Schedule schedule = draw();
    if (seen.contains(schedule)) continue;
    --wanted;
    if (const double cycles = space.EstimateCycles(schedule); cycles < best_cycles) {
      best_cycles = cycles;
      best = std::move(schedule);
    }
  }
  return best;
}

}  // namespace

Search::Search(const ScheduleSpace& space, uint64_t seed, std::vector<Schedule> hints)
    : space_(space), random_(seed), hints_(std::move(hints)) {
  hints_.insert(hints_.begin(), space.fallback());
  hints_.insert(hints_.end(), space.favourites().begin(), space.favourites().end());
}

std::vector<Schedule> Search::Propose(size_t count) {
  std::vector<Schedule> proposals;
  while (proposals.size() < count) {
    std::optional<Schedule> next = Next();
    if (!next) break;
    seen_.emplace(*next, std::nullopt);
    proposals.push_back(std::move(*next));
  }
  return proposals;
}

void Search::Observe(const Schedule& schedule, std::optional<double> cost) {
  seen_[schedule] = cost;
}

std::vector<std::pair<double, Schedule>> Search::Best(size_t count) const {
  std::vector<std::pair<double, const Schedule*>> measured;
  for (const auto& [schedule, cost] : seen_) {
    if (cost) measured.emplace_back(*cost, &schedule);
  }
  std::ranges::stable_sort(measured, {}, [](const auto& entry) { return entry.first; });
  std::vector<std::pair<double, Schedule>> best(std::min(count, measured.size()));
  for (size_t i = 0; i < best.size(); ++i) best[i] = {measured[i].first, *measured[i].second};
  return best;
}

std::optional<Schedule> Search::Next() {
  for (const Schedule& hint : hints_) {
    if (!seen_.contains(hint)) return hint;
  }
  if (seen_.size() >= kRankedTrials && Chance() >= kExploration) {
    if (std::optional<Schedule> mutation = NextMutation()) return mutation;
  }
  return NextByEstimate();
}

std::optional<Schedule> Search::NextByEstimate() {
  return BestOfDraws(space_, seen_, kDrawsForRanking, [&] { return space_.Sample(random_); });
}

std::optional<Schedule> Search::NextMutation() {
  const auto parents = Best(kParents);
  if (parents.empty()) return std::nullopt;
  // Squaring favours the first.
  const auto index =
      static_cast<size_t>(std::pow(Chance(), 2) * static_cast<double>(parents.size()));
  return BestOfDraws(space_, seen_, kDrawsForMutation,
                     [&] { return space_.Mutate(parents[index].second, random_); });
}

}  // namespace tunesmith
