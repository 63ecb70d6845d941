// tune --missing

#include <csignal>
#include <future>

#include "client/output/progress.h"
#include "client/tuning/miss_desk.h"
#include "client/tuning/round.h"
#include "client/tuning/station.h"
#include "client/tuning/summary.h"
#include "support/abridge.h"
#include "support/key_summary.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr size_t kMostInARound = 128;
constexpr int64_t kDefaultTrialsOfAMiss = 80;
constexpr size_t kFailuresShown = 5;
constexpr size_t kMostRemembered = 1000;  // By a watcher, for its result.
constexpr double kSecondsOfALook = 10;    // Of a watcher's, which has rounds to start.

void Sleep(double seconds) {
  for (const Stopwatch watch; watch.Seconds() < seconds; ThrowIfInterrupted())
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
}

// Keeps a round going on each kind of hardware that has misses.
class Dispatcher {
 public:
  explicit Dispatcher(const TuneOptions& options) : options_(options), desk_(options) {}

  void RunOnce() {
    Look(HUGE_VAL);
    if (!backlogs_.empty() && desk_.AwaitAnyWorker(backlogs_.begin()->first)) Look(HUGE_VAL);
    int64_t count = 0;
    for (const auto& [platform, backlog] : backlogs_)
      count += backlog.placement ? std::ssize(backlog.misses) : 0;
    unspent_ = TrialsFor(count);
    // It goes by that one look, so that builds which go on missing cannot keep it for ever.
    for (StartRounds(); !rounds_.empty(); StartRounds()) {
      while (!Reap()) Sleep(0.05);
    }
  }

  [[noreturn]] void Watch() {
    Note("watching for misses");
    for (std::string trouble;;) {
      const Stopwatch step;
      try {
        Reap();
        Look(kSecondsOfALook);
        StartRounds();
        desk_.ReportOutdated(kMostInARound, std::bind_front(&Dispatcher::IsFree, this));
        trouble.clear();
      } catch (const UserError& error) {
        ThrowIfInterrupted();
        if (std::exchange(trouble, error.what()) != error.what()) Note("note: " + trouble);
      }
      // A long list of misses is fetched less often.
      Sleep(trouble.empty() ? std::clamp(10 * step.Seconds(), 1.0, 10.0) : 5);
    }
  }

  Report Result() const {
    Report report{{{"trials", tally_.trials},
                   {"total_trials", tally_.total_trials},
                   {"workloads", tally_.workloads},
                   {"failed", Json::array()}}};
    for (const auto& [key, state, cause] : tally_.failed) {
      report.json["failed"].push_back({{"key", key.workload},
                                       {"target", key.target},
                                       {"threads", key.threads},
                                       {"cause", cause}});
    }
    if (!tally_.workloads.empty() && !options_.watch)
      report.text = WorkloadTable(tally_.workloads) + "\n";
    report.text += fmt::format("{} tuned, in {}\n", Count(tuned_, "missed workload"),
                               Count(tally_.trials, "trial"));
    if (!rounds_.empty()) report.text += "a round was cut short: its finished trials are stored\n";
    if (failed_ > 0)
      report.text +=
          fmt::format("{} cannot be: `tune db list --missing` has the causes\n", failed_);
    int64_t left = options_.watch ? 0 : tally_.unsearched;
    std::vector<std::string> lines;
    if (left > 0)
      lines.push_back(fmt::format("{} left: the time was up before their search", left));
    for (const auto& [platform, backlog] : backlogs_) {
      if (backlog.misses.empty()) continue;
      left += std::ssize(backlog.misses);
      lines.push_back(
          fmt::format("{} left for {} with {}: {}", backlog.misses.size(), platform.target,
                      Count(platform.threads, "thread"),
                      backlog.placement ? "they are still to be tuned" : backlog.obstacle));
    }
    report.json["left"] = left;
    if (!lines.empty()) report.text += JoinSome(lines, "\n") + "\n";
    return report;
  }

 private:
  struct Running {
    Platform platform;
    int64_t trials;
    std::future<Tally> tally;
  };

  int64_t TrialsFor(int64_t misses) const {
    const int64_t trials = options_.search.budget.trials;
    return options_.trials_given ? trials : std::max(trials, kDefaultTrialsOfAMiss * misses);
  }

  void Look(double seconds) {
    MissDesk::Look look = desk_.TakeALook(seconds);
    backlogs_ = std::move(look.backlogs);
    Take({.failed = std::move(look.refused)});
  }

  // This machine's processor and GPU would disturb each other, and so count as one.
  Hardware LaneOf(const Placement& placement) const {
    return options_.database.server ? placement.hardware : Hardware();
  }

  bool IsFree(const Placement& placement) const {
    const auto has_platform = [&](const auto& round) {
      return round.second.platform == placement.platform;
    };
    return !rounds_.contains(LaneOf(placement)) && std::ranges::none_of(rounds_, has_platform);
  }

  void StartRounds() {
    const std::optional<double> limit = options_.search.budget.seconds;
    if (!options_.watch && limit && options_.since_start.Seconds() >= *limit && started_) return;
    std::vector<Backlog*> ready;
    for (auto& [platform, backlog] : backlogs_) {
      if (backlog.placement && !backlog.misses.empty()) ready.push_back(&backlog);
    }
    std::ranges::stable_sort(ready, std::greater(), [](const Backlog* backlog) {
      return backlog->CostOfFirst(kMostInARound);
    });
    for (Backlog* backlog : ready) {
      if (!IsFree(*backlog->placement)) continue;
      MissRound round{*backlog->placement,
                      options_.watch ? Urgency::kBackground : Urgency::kInteractive,
                      options_.search};
      const size_t count = std::min(kMostInARound, backlog->misses.size());
      round.search.budget = BudgetFor(*backlog, count, ready);
      for (size_t at = 0; at < count; ++at) round.misses.push_back(backlog->misses[at].second);
      backlog->misses.erase(backlog->misses.begin(),
                            backlog->misses.begin() + std::ssize(round.misses));
      const int64_t trials = round.search.budget.trials;
      unspent_ -= options_.watch ? 0 : trials;
      rounds_[LaneOf(round.placement)] = {
          round.placement.platform, trials,
          std::async(std::launch::async, PlayRound, std::cref(options_.database), round)};
      started_ = true;
    }
  }

  // A watcher's limits are those of each round. Otherwise a round has its share of the
  // trials, and of the time that its hardware has left. Half of a share goes by cost and half by
  // number, so that no round is starved by misses that only claim to be costly.
  Budget BudgetFor(const Backlog& own, size_t count, const std::vector<Backlog*>& ready) const {
    Budget budget = options_.search.budget;
    if (options_.watch) {
      budget.trials = TrialsFor(static_cast<int64_t>(count));
      return budget;
    }
    const auto share_among = [&](const auto& competes) {
      double cost = 0;
      double number = 0;
      for (const Backlog* backlog : ready) {
        if (!competes(*backlog->placement)) continue;
        cost += backlog->CostOfFirst();
        number += static_cast<double>(backlog->misses.size());
      }
      return (own.CostOfFirst(count) / cost + static_cast<double>(count) / number) / 2;
    };
    const double most = std::min(static_cast<double>(std::max<int64_t>(unspent_, 0)), 1e15);
    budget.trials = std::llround(most * share_among([](const Placement&) { return true; }));
    if (budget.seconds) {
      budget.seconds = (*budget.seconds - options_.since_start.Seconds()) *
                       share_among([&](const Placement& other) {
                         return LaneOf(other) == LaneOf(*own.placement);
                       });
    }
    return budget;
  }

  // Whether a round has ended. Throws what one has thrown.
  bool Reap() {
    const auto ended = std::ranges::find_if(rounds_, [](const auto& round) {
      return round.second.tally.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (ended == rounds_.end()) return false;
    Running round = std::move(rounds_.extract(ended).mapped());
    Tally tally = round.tally.get();
    if (!options_.watch) unspent_ += round.trials - tally.total_trials;
    Note(fmt::format("{}: {} tuned, in {}", Describe(TargetOn(round.platform)),
                     Count(std::ssize(tally.workloads), "workload"), Count(tally.trials, "trial")));
    Take(std::move(tally));
    Reap();
    return true;
  }

  void Take(Tally tally) {
    for (size_t at = 0; at < std::min(kFailuresShown, tally.failed.size()); ++at) {
      const MissMark& failure = tally.failed[at];
      Note(fmt::format("note: cannot tune {}: {}",
                       Printable(Abridged(BriefKey(failure.key.workload))),
                       Printable(failure.cause)));
    }
    if (tally.failed.size() > kFailuresShown)
      Note(fmt::format("note: nor {} more", tally.failed.size() - kFailuresShown));
    tuned_ += std::ssize(tally.workloads);
    failed_ += std::ssize(tally.failed);
    tally_.Add(std::move(tally));
    if (!options_.watch) return;
    const auto forget_oldest = [](auto& list) {
      if (list.size() > kMostRemembered) list.erase(list.begin(), list.end() - kMostRemembered);
    };
    forget_oldest(tally_.workloads);
    forget_oldest(tally_.failed);
  }

  const TuneOptions& options_;
  MissDesk desk_;
  std::map<Platform, Backlog> backlogs_;  // As of the latest look, less the rounds since.
  std::map<Hardware, Running> rounds_;
  bool started_ = false;
  int64_t unspent_ = 0;
  Tally tally_;
  int64_t tuned_ = 0;
  int64_t failed_ = 0;
};

}  // namespace

Report TuneMisses(const TuneOptions& options) {
  Dispatcher dispatcher(options);
  try {
    options.watch ? dispatcher.Watch() : dispatcher.RunOnce();
  } catch (const UserError& error) {
    // That is how a watcher is meant to end.
    if (!options.watch || InterruptSignal() != SIGTERM) FailResumably(error);
  }
  return dispatcher.Result();
}

}  // namespace tunesmith
