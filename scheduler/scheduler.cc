#include "scheduler/scheduler.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "compiler/choose_schedules.h"
#include "scheduler/conveyor.h"
#include "scheduler/experience.h"
#include "support/stopwatch.h"

namespace tunesmith {
namespace {

constexpr int64_t kRoundSize = 8;
// The rest of a time limit is for confirming the finalists.
constexpr double kSearchShareOfTime = 0.85;
// A workload's search turns to a descent near the end of the budget, or when it is stuck.
constexpr double kShareBeforeDescent = 0.85;
constexpr int64_t kStaleTrialsBeforeDescent = 24;

struct Entry {
  Entry(const Workload& workload, int64_t model_bytes, const TuningContext& context,
        CostModel& cost_model, const std::vector<Record>& near)
      : tuner(workload, model_bytes, context, cost_model, near) {}

  WorkloadTuner tuner;
  double weight = 0;  // What a second less of it is worth.
  double share = 0;   // The largest that it has of a portfolio's time.
};

class Scheduler {
 public:
  Scheduler(const Portfolios& portfolios, Worth worth, const TuningContext& context,
            const Budget& budget, const OnProgress& on_progress)
      : portfolios_(portfolios),
        worth_(worth),
        budget_(budget),
        on_progress_(on_progress),
        conveyor_(context) {
    const std::vector<const Task*> tasks = DistinctTasks(portfolios);
    std::vector<Key> keys;
    for (const Task* task : tasks) {
      places_[task->workload.key] = keys.size();
      keys.push_back(KeyFor(task->workload, context.target));
    }
    // A common workload is timed as the largest of its models has it.
    std::vector<int64_t> model_bytes(tasks.size());
    for (const Portfolio& portfolio : portfolios) {
      for (const Task* task : portfolio.tasks) {
        int64_t& bytes = model_bytes[places_.at(task->workload.key)];
        bytes = std::max(bytes, portfolio.weight_bytes);
      }
    }
    const std::vector<std::vector<Record>> near = context.store.Lookup(keys, Neighbours::kAlways);
    for (size_t at = 0; at < tasks.size(); ++at)
      entries_.emplace_back(tasks[at]->workload, model_bytes[at], context, cost_model_, near[at]);
    if (context.strategy == Strategy::kEvolution && TotalTrials() < budget.trials)
      LearnFromOthers(cost_model_, context.store, keys, near);
  }

  TuningResult Run() {
    const int64_t stored_trials = Report();
    Drive(kSearchShareOfTime, [&] { return NextToSearch(); });
    TuningResult result{.ending = WhyTheSearchEnded()};
    confirming_ = true;
    Report();
    Drive(1, [&] { return AskEach(&WorkloadTuner::NextFinalist); });

    for (const Portfolio& portfolio : portfolios_) {
      std::vector<TunedTask>& tasks = result.tasks.emplace_back();
      for (const Task* task : portfolio.tasks) {
        const WorkloadTuner& tuner = EntryOf(*task).tuner;
        tasks.push_back({task, tuner.space(), tuner.device(), tuner.trials(), tuner.anchor(),
                         tuner.anchor_seconds(), tuner.FallbackRatio(), tuner.winner(),
                         tuner.Contenders(), tuner.model_bytes(), tuner.BoundSeconds()});
      }
    }
    result.total_trials = Report();
    result.new_trials = result.total_trials - stored_trials;
    return result;
  }

 private:
  using Orders = std::vector<Conveyor::Order>;

  // Keeps the conveyor full of what `next` wants measured, until that is nothing or this share of
  // the time is gone. Workloads without a record come first and then rivals, whatever the time:
  // otherwise a short run would put a fallback in the place of a stored winner.
  void Drive(double share_of_time, const std::function<Orders()>& next) {
    for (;;) {
      const bool has_time = HasTime(share_of_time);
      if (!has_time) conveyor_.AbandonOptional();
      Orders orders = AskEach(&WorkloadTuner::NextAnchor);
      const bool all_have_records = std::ranges::all_of(
          entries_, [](const Entry& entry) { return entry.tuner.has_record(); });
      if (all_have_records && conveyor_.has_room()) {
        orders = AskEach(&WorkloadTuner::NextRival);
        const bool awaits_rivals = std::ranges::any_of(
            entries_, [](const Entry& entry) { return entry.tuner.awaits_rivals(); });
        if (has_time && !awaits_rivals) orders = next();
      }
      if (!orders.empty()) {
        conveyor_.Start(std::move(orders));
      } else if (!conveyor_.empty()) {
        conveyor_.Advance();
        Report();
      } else {
        return;
      }
    }
  }

  Orders AskEach(std::optional<Experiment> (WorkloadTuner::*question)()) {
    Orders orders;
    for (Entry& entry : entries_) {
      if (std::optional<Experiment> experiment = (entry.tuner.*question)())
        orders.push_back({&entry.tuner, std::move(*experiment)});
    }
    return orders;
  }

  Orders NextToSearch() {
    Orders orders = AskEach(&WorkloadTuner::NextPromising);
    int64_t unspent = budget_.trials;
    for (const Entry& entry : entries_)
      unspent -= entry.tuner.trials() + entry.tuner.pending_trials();
    Weigh();
    // A round comes out empty when it finds its workload exhausted.
    while (orders.empty() && unspent > 0) {
      const auto next = std::ranges::max_element(
          entries_, {}, [&](const Entry& entry) { return Priority(entry); });
      if (next == entries_.end() || Priority(*next) == 0) break;
      for (Experiment& experiment :
           next->tuner.NextTrials(std::min(kRoundSize, unspent), PhaseOf(*next, unspent)))
        orders.push_back({&next->tuner, std::move(experiment)});
    }
    return orders;
  }

  Entry& EntryOf(const Task& task) { return entries_[places_.at(task.workload.key)]; }

  void Weigh() {
    for (Entry& entry : entries_) entry.weight = entry.share = 0;
    for (const Portfolio& portfolio : portfolios_) {
      const auto seconds_of = [&](const Task* task) {
        return task->uses * EntryOf(*task).tuner.anchor_seconds();
      };
      double seconds = 0;
      for (const Task* task : portfolio.tasks) seconds += seconds_of(task);
      for (const Task* task : portfolio.tasks) {
        Entry& entry = EntryOf(*task);
        entry.weight += task->uses / (worth_ == Worth::kShareOfModel ? seconds : 1);
        entry.share = std::max(entry.share, seconds_of(task) / seconds);
      }
    }
  }

  Search::Phase PhaseOf(const Entry& entry, int64_t unspent) const {
    const bool late = static_cast<double>(unspent) <
                          (1 - kShareBeforeDescent) * static_cast<double>(budget_.trials) ||
                      !HasTime(kShareBeforeDescent * kSearchShareOfTime);
    return late || entry.tuner.trials_since_progress() >= kStaleTrialsBeforeDescent
               ? Search::Phase::kDescend
               : Search::Phase::kExplore;
  }

  // A workload's share of the trials follows the time that could be recovered from it, and shrinks
  // while it makes no progress, which is assumed of the trials under way. Zero once it is finished.
  double Priority(const Entry& entry) const {
    const WorkloadTuner& tuner = entry.tuner;
    const auto spent = static_cast<double>(tuner.trials() + tuner.pending_trials());
    const auto stale = static_cast<double>(tuner.trials_since_progress() + tuner.pending_trials());
    const double patience = std::clamp(entry.share * 2000, 8.0, 64.0);
    if (tuner.exhausted() || (budget_.early_stop && stale >= patience)) return 0;
    return entry.weight * tuner.RecoverableSeconds() / (spent + stale);
  }

  Ending WhyTheSearchEnded() const {
    if (TotalTrials() >= budget_.trials) return Ending::kTrials;
    if (!HasTime(kSearchShareOfTime)) return Ending::kTime;
    const bool exhausted =
        std::ranges::all_of(entries_, [](const Entry& entry) { return entry.tuner.exhausted(); });
    return exhausted ? Ending::kExhausted : Ending::kPlateau;
  }

  int64_t TotalTrials() const {
    int64_t total = 0;
    for (const Entry& entry : entries_) total += entry.tuner.trials();
    return total;
  }

  int64_t Report() const {
    const int64_t total = TotalTrials();
    if (on_progress_) on_progress_({total, confirming_});
    return total;
  }

  bool HasTime(double share) const {
    return !budget_.seconds || watch_.Seconds() < share * *budget_.seconds;
  }

  const Portfolios& portfolios_;
  Worth worth_;
  const Budget& budget_;
  const OnProgress& on_progress_;
  Stopwatch watch_;
  Conveyor conveyor_;
  bool confirming_ = false;
  CostModel cost_model_;
  std::deque<Entry> entries_;
  std::map<std::string_view, size_t> places_;  // Of the entries, by their workloads' keys.
};

}  // namespace

std::vector<const Task*> DistinctTasks(const Portfolios& portfolios) {
  std::vector<const Task*> tasks;
  std::set<std::string_view> keys;
  for (const Portfolio& portfolio : portfolios) {
    std::ranges::copy_if(portfolio.tasks, std::back_inserter(tasks),
                         [&](const Task* task) { return keys.insert(task->workload.key).second; });
  }
  return tasks;
}

TuningResult TuneWorkloads(const Portfolios& portfolios, Worth worth, const TuningContext& context,
                           const Budget& budget, const OnProgress& on_progress) {
  return Scheduler(portfolios, worth, context, budget, on_progress).Run();
}

}  // namespace tunesmith
