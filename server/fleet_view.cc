#include "server/fleet_view.h"

#include <algorithm>
#include <cmath>

#include "server/hub.h"

namespace tunesmith {
namespace {

constexpr size_t kMissesShown = 50;
constexpr size_t kGainsShown = 20;

std::map<Platform, FleetView::Gain> GainsOf(const std::vector<KeySummary>& tuned) {
  std::map<Platform, FleetView::Gain> gains;
  std::map<Platform, double> logarithms;
  for (const auto& [key, trials, winner] : tuned) {
    const Platform platform{key.target, key.threads};
    FleetView::Gain& gain = gains[platform];
    gain.trials += trials;
    logarithms[platform] -= std::log(winner->ratio);
    gain.speedup = std::exp(logarithms[platform] / static_cast<double>(++gain.workloads));
  }
  return gains;
}

}  // namespace

FleetView ViewOf(Hub& hub, bool with_names) {
  std::vector<Miss> misses = hub.store.With([](Store& store) { return store.Misses(); });
  std::vector<KeySummary> tuned = hub.store.With(std::mem_fn(&SqliteStore::LatestSummaries));
  std::erase_if(tuned, [](const KeySummary& summary) { return !summary.winner; });

  FleetView view{.pools = hub.fleet.Loads(), .runs = hub.fleet.Runs(), .gains = GainsOf(tuned)};
  for (const Miss& miss : misses) ++view.miss_counts[miss.state];
  if (!with_names) {
    for (Fleet::Run& run : view.runs) run.client.clear();
    return view;
  }

  FleetView::Names& names = view.names.emplace(FleetView::Names{hub.fleet.Workers()});
  std::ranges::stable_sort(misses, std::greater(), [](const Miss& miss) {
    return static_cast<double>(miss.builds) * miss.flops;
  });
  for (Miss& miss : misses) {
    auto& list = miss.state == MissState::kFailed ? names.failed_misses : names.open_misses;
    if (list.size() < kMissesShown) list.push_back(std::move(miss));
  }
  std::ranges::stable_sort(tuned, std::greater(), [](const KeySummary& summary) {
    const Record& winner = summary.winner.value();
    return winner.seconds * (1 / winner.ratio - 1);
  });
  tuned.resize(std::min(tuned.size(), kGainsShown));
  names.best_gains = std::move(tuned);
  return view;
}

}  // namespace tunesmith
