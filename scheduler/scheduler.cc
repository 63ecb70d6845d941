#include "scheduler/scheduler.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "support/stopwatch.h"

namespace tunesmith {
namespace {

constexpr int64_t kRoundSize = 8;
// The rest of a time limit is for confirming the finalists.
constexpr double kSearchShareOfTime = 0.85;

struct Entry {
  Entry(const Task& of, const TuningContext& context) : task(of), tuner(of.workload, context) {}

  double ModelSeconds() const { return task.uses * tuner.anchor_seconds(); }

  const Task& task;
  WorkloadTuner tuner;
};

class Scheduler {
 public:
  Scheduler(const Model& model, const TuningContext& context, const Budget& budget,
            const OnProgress& on_progress)
      : budget_(budget), on_progress_(on_progress) {
    for (const Task& task : model.tasks) {
      if (task.tunable()) entries_.emplace_back(task, context);
    }
  }

  TuningResult Run() {
    const int64_t stored_trials = Report();
    for (Entry& entry : entries_) {
      entry.tuner.EnsureRecord();
      Report();
    }
    TuningResult result{.ending = Search()};
    for (Entry& entry : entries_) {
      WorkloadTuner& tuner = entry.tuner;
      Report(true);
      tuner.ConfirmFinalists([&] { return HasTime(1); });
      result.tasks.push_back(
          {&entry.task, tuner.trials(), tuner.anchor_seconds() * tuner.FallbackRatio(),
           tuner.anchor_seconds() * tuner.winner().ratio, tuner.winner().schedule});
    }
    result.total_trials = Report(true);
    result.new_trials = result.total_trials - stored_trials;
    return result;
  }

 private:
  int64_t Report(bool confirming = false) const {
    int64_t total = 0;
    for (const Entry& entry : entries_) total += entry.tuner.trials();
    if (on_progress_) on_progress_({total, confirming});
    return total;
  }

  bool HasTime(double share) const {
    return !budget_.seconds || watch_.Seconds() < share * *budget_.seconds;
  }

  Ending Search() {
    for (int64_t total = 0; (total = Report()) < budget_.trials;) {
      if (!HasTime(kSearchShareOfTime)) return Ending::kTime;
      model_seconds_ = 0;
      for (const Entry& entry : entries_) model_seconds_ += entry.ModelSeconds();
      const auto next = std::ranges::max_element(
          entries_, {}, [&](const Entry& entry) { return Priority(entry); });
      if (next == entries_.end() || Priority(*next) == 0) {
        const bool exhausted = std::ranges::all_of(
            entries_, [](const Entry& entry) { return entry.tuner.exhausted(); });
        return exhausted ? Ending::kExhausted : Ending::kPlateau;
      }
      next->tuner.RunTrials(std::min(kRoundSize, budget_.trials - total),
                            [&] { return HasTime(kSearchShareOfTime); });
    }
    return Ending::kTrials;
  }

  // A workload's share of the trials follows its share of the model's time, and shrinks while it
  // makes no progress. Zero for one that is finished.
  double Priority(const Entry& entry) const {
    const WorkloadTuner& tuner = entry.tuner;
    const double share = entry.ModelSeconds() / model_seconds_;
    const auto stale = static_cast<double>(tuner.trials_since_progress());
    const double patience = std::clamp(share * 2000, 8.0, 64.0);
    if (tuner.exhausted() || (budget_.early_stop && stale >= patience)) return 0;
    return share * tuner.winner().ratio / (static_cast<double>(tuner.trials()) + stale);
  }

  const Budget& budget_;
  const OnProgress& on_progress_;
  Stopwatch watch_;
  std::deque<Entry> entries_;
  double model_seconds_ = 0;
};

}  // namespace

TuningResult TuneModel(const Model& model, const TuningContext& context, const Budget& budget,
                       const OnProgress& on_progress) {
  return Scheduler(model, context, budget, on_progress).Run();
}

}  // namespace tunesmith
