#include "scheduler/lineup.h"

#include <algorithm>

namespace tunesmith {
namespace {

// Each of a task's contenders is less likely to win than the one before.
constexpr double kStakeOfTheNext = 0.25;

struct Applicant {
  double stake;
  const TunedTask* tuned;
  const Schedule* schedule;
};

std::vector<Applicant> ByStake(const std::vector<TunedTask>& tasks) {
  std::vector<Applicant> applicants;
  for (const TunedTask& tuned : tasks) {
    double stake = tuned.anchor_seconds_in_model();
    for (const Schedule& contender : tuned.contenders) {
      applicants.push_back({stake, &tuned, &contender});
      stake *= kStakeOfTheNext;
    }
  }
  std::ranges::stable_sort(applicants, std::greater(), &Applicant::stake);
  return applicants;
}

}  // namespace

Lineup DrawLineup(const std::vector<TunedTask>& tasks, const Followers& followers) {
  using Keys = std::set<std::string>;
  Lineup lineup;
  auto& affected = lineup.affected;
  for (const Applicant& applicant : ByStake(tasks)) {
    const std::string& key = applicant.tuned->key();
    // A sample of an open workload has no kernel of its own in the model.
    if (!followers.contains(key)) continue;
    Keys reach = followers.at(key);
    reach.insert(key);
    const auto count_in = [&](const Keys& keys) -> size_t {
      return std::ranges::count_if(reach,
                                   [&](const auto& kernel) { return keys.contains(kernel); });
    };
    const size_t kernels = lineup.kernels.size() + reach.size() - count_in(lineup.kernels);
    size_t library = 1;
    while (library < affected.size() && count_in(affected[library]) > 0) ++library;
    if (library == affected.size() || kernels > kMaxProfiledKernels) continue;

    lineup.entries.push_back({applicant.tuned, *applicant.schedule, library});
    lineup.libraries = std::max(lineup.libraries, library + 1);
    lineup.kernels.insert(reach.begin(), reach.end());
    affected[library].merge(reach);
  }
  return lineup;
}

}  // namespace tunesmith
