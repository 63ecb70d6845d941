#include "client/report/history.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "support/arithmetic.h"
#include "support/timestamp.h"
#include "tunedb/ranking.h"

namespace tunesmith {
namespace {

constexpr double kPauseSeconds = 60;

// One workload, as the trials so far have left it.
struct Standing {
  double anchor_seconds = 0;  // Of all its uses. One time for the whole replay keeps drift out.
  double ratio = 1;
  std::vector<Trial> decisive;

  // Returns the change in the model's time.
  double Learn(const Trial& trial) {
    if (!Confirms(trial) && !Disqualifies(trial)) return 0;
    decisive.push_back(trial);
    const std::vector<Record> records = RankRecords(decisive);
    const double before = std::exchange(ratio, records.empty() ? 1 : records[0].ratio);
    return anchor_seconds * (ratio - before);
  }
};

struct Event {
  double time;
  const Trial* trial;
  Standing* standing;
};

}  // namespace

std::vector<Milestone> ReplayTuning(const std::vector<WorkloadTrials>& workloads) {
  std::deque<Standing> standings;
  std::vector<Event> events;
  Milestone now;
  for (const auto& [uses, trials] : workloads) {
    const std::vector<Record> records = RankRecords(trials);
    if (records.empty()) continue;
    Standing& standing = standings.emplace_back();
    std::vector<double> anchor_times;
    for (const Trial& trial : trials) {
      // Ratios compare only under one anchor.
      if (trial.anchor != records[0].anchor) continue;
      const Measurement& result = trial.measurement;
      if (result.outcome == Outcome::kOk) anchor_times.push_back(result.seconds / result.ratio);
      if (const std::optional<double> time = ParseTimestamp(trial.created_at))
        events.push_back({*time, &trial, &standing});
    }
    standing.anchor_seconds = uses * Median(anchor_times);
    now.model_seconds += standing.anchor_seconds;
  }
  if (events.empty()) return {};

  std::ranges::stable_sort(events, {}, &Event::time);
  std::vector<Milestone> history = {now};
  double last_time = events[0].time;
  bool after_verdict = false;
  for (const auto& [time, trial, standing] : events) {
    const double gap = time - std::exchange(last_time, time);
    if (gap < kPauseSeconds) now.tuning_seconds += gap;
    const double change = standing->Learn(*trial);
    now.model_seconds += change;
    if (change == 0) continue;
    // The timings in a model come as one verdict, and what lies between them never held.
    const bool in_model = trial->timing == Timing::kInModel;
    if (std::exchange(after_verdict, in_model) && in_model) history.pop_back();
    history.push_back(now);
  }
  history.push_back(now);
  return history;
}

}  // namespace tunesmith
