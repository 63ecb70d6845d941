#include "tunedb/ranking.h"

#include <algorithm>
#include <map>
#include <set>

#include "support/arithmetic.h"

namespace tunesmith {

std::vector<Record> RankRecords(const std::vector<Trial>& trials) {
  struct Samples {
    Timing timing = Timing::kLong;  // The most trusted so far, which all of them have.
    std::vector<double> ratios;
    std::vector<double> seconds;
  };
  std::map<std::pair<Schedule, Schedule>, Samples> confirmed;
  std::set<Schedule> faulty;
  for (const Trial& trial : trials) {
    if (Disqualifies(trial)) faulty.insert(trial.schedule);
    if (!Confirms(trial)) continue;
    Samples& samples = confirmed[{trial.schedule, trial.anchor}];
    if (trial.timing < samples.timing) continue;
    if (trial.timing > samples.timing) samples = {trial.timing};
    samples.ratios.push_back(trial.measurement.ratio);
    samples.seconds.push_back(trial.measurement.seconds);
  }

  std::vector<Record> records;
  for (const Timing timing : {Timing::kInModel, Timing::kLong}) {
    const ptrdiff_t start = std::ssize(records);
    for (const auto& [pair, samples] : confirmed) {
      if (samples.timing != timing || faulty.contains(pair.first)) continue;
      records.push_back({trials[0].key, pair.first, pair.second, Median(samples.ratios),
                         Median(samples.seconds), static_cast<int>(samples.ratios.size())});
    }
    std::stable_sort(records.begin() + start, records.end(), [](const Record& a, const Record& b) {
      return a.ratio != b.ratio ? a.ratio < b.ratio : ToString(a.schedule) < ToString(b.schedule);
    });
  }
  return records;
}

}  // namespace tunesmith
