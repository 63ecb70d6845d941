#include "search/search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace tunesmith {
namespace {

constexpr size_t kParents = 5;
constexpr size_t kImmigrants = 64;
constexpr int kGenerations = 3;
constexpr size_t kChildren = 96;
constexpr size_t kSurvivors = 24;
// Of the proposals. They go to plain mutations, which find what the prediction has wrong.
constexpr double kMutatedShare = 0.25;
// As many go to a rival: the fastest of another sketch, if it is this near. One trial of a sketch
// says little, but the prediction would never give it a second.
constexpr double kRivalMargin = 1.15;
constexpr int kDrawsBeforeGivingUp = 2000;

// Schedules that differ in one decision often run alike.
bool AreClose(const Schedule& a, const Schedule& b) {
  return a.sketch == b.sketch && std::ranges::count_if(a.decisions, [&](const auto& decision) {
                                   return b.decisions.at(decision.first) != decision.second;
                                 }) <= 1;
}

}  // namespace

Search::Search(const ScheduleSpace& space, Options options)
    : space_(space), options_(std::move(options)), random_(options_.seed) {
  Schedules& hints = options_.hints;
  hints.insert(hints.end(), space.favourites().begin(), space.favourites().end());
  if (options_.strategy == Strategy::kRandom) hints.clear();
  hints.insert(hints.begin(), space.fallback());
}

std::vector<Schedule> Search::Propose(size_t count, Phase phase) {
  Schedules proposals;
  const auto offer = [&](const Schedule& schedule) {
    if (proposals.size() < count && seen_.emplace(schedule, std::nullopt).second)
      proposals.push_back(schedule);
  };
  std::ranges::for_each(options_.hints, offer);
  if (options_.strategy == Strategy::kEvolution && proposals.size() < count) {
    const auto mutate = [&](const Schedules& parents) {
      const double share = kMutatedShare * static_cast<double>(count - proposals.size());
      std::ranges::for_each(MutationsOf(parents, std::lround(share)), offer);
    };
    if (const Schedules rivals = Rivals(); !rivals.empty())
      mutate({rivals[Below(rivals.size(), random_)]});
    for (const Schedule& fastest : Fastest(phase == Phase::kDescend ? 1 : 0))
      std::ranges::for_each(Ranked(space_.Neighbours(fastest)), offer);
    mutate(Fastest(kParents));
    for (const Schedule& bred : proposals.size() < count ? Evolve() : Schedules()) {
      if (std::ranges::none_of(proposals, std::bind_front(AreClose, bred))) offer(bred);
    }
  }
  for (int draw = 0; draw < kDrawsBeforeGivingUp && proposals.size() < count; ++draw)
    offer(space_.Sample(random_));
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

// Returns the last generation and its parents, the best first. The measured ones always breed,
// whatever is predicted of them.
Search::Schedules Search::Evolve() {
  const Schedules measured = Fastest(kParents);
  Schedules population = options_.hints;
  for (size_t index = 0; index < kImmigrants; ++index) population.push_back(space_.Sample(random_));
  population = Ranked(std::move(population));
  for (int generation = 0; generation < kGenerations; ++generation) {
    population.resize(std::min(population.size(), kSurvivors));
    Schedules parents = measured;
    parents.insert(parents.end(), population.begin(), population.end());
    if (parents.empty()) break;
    for (size_t child = 0; child < kChildren; ++child) {
      const Schedule& parent = FavouringTheFirst(parents);
      population.push_back(child % 3 == 0
                               ? space_.Cross(parent, FavouringTheFirst(parents), random_)
                               : space_.Mutate(parent, random_));
    }
    population = Ranked(std::move(population));
  }
  return population;
}

// The best third of what is drawn, which spares trials on the hopeless.
Search::Schedules Search::MutationsOf(const Schedules& parents, size_t count) {
  Schedules mutations;
  for (size_t draw = 0; draw < 3 * count && !parents.empty(); ++draw)
    mutations.push_back(space_.Mutate(FavouringTheFirst(parents), random_));
  mutations = Ranked(std::move(mutations));
  mutations.resize(std::min(mutations.size(), count));
  return mutations;
}

Search::Schedules Search::Rivals() const {
  const std::vector<std::pair<double, Schedule>> best = Best(seen_.size());
  std::set<std::string> sketches;
  Schedules rivals;
  for (const auto& [cost, schedule] : best) {
    if (cost > kRivalMargin * best[0].first) break;
    if (sketches.insert(schedule.sketch).second && sketches.size() > 1) rivals.push_back(schedule);
  }
  return rivals;
}

// Those that are new, once each, by their predicted cost.
Search::Schedules Search::Ranked(Schedules schedules) const {
  std::ranges::sort(schedules);
  schedules.erase(std::unique(schedules.begin(), schedules.end()), schedules.end());
  std::erase_if(schedules, [&](const Schedule& schedule) { return seen_.contains(schedule); });
  std::vector<double> costs(schedules.size());
  if (options_.predict) {
    costs = options_.predict(schedules);
  } else {
    std::ranges::transform(schedules, costs.begin(),
                           std::bind_front(&ScheduleSpace::EstimateCycles, &space_));
  }
  std::vector<size_t> order(schedules.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) { return costs[index]; });
  Schedules ranked;
  ranked.reserve(order.size());
  for (const size_t index : order) ranked.push_back(std::move(schedules[index]));
  return ranked;
}

const Schedule& Search::FavouringTheFirst(const Schedules& schedules) {
  const double chance = std::uniform_real_distribution<>()(random_);
  return schedules[static_cast<size_t>(chance * chance * static_cast<double>(schedules.size()))];
}

Search::Schedules Search::Fastest(size_t count) const {
  Schedules fastest;
  for (auto& [cost, schedule] : Best(count)) fastest.push_back(std::move(schedule));
  return fastest;
}

}  // namespace tunesmith
