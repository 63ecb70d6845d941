#include "scheduler/whole_model.h"

#include <algorithm>
#include <optional>

#include "compiler/expr/size.h"
#include "scheduler/gain.h"
#include "scheduler/lineup.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr double kRounds = 12;
constexpr size_t kFewestRounds = 3;
constexpr double kMaxSeconds = 20;
constexpr double kLeastShareOfBystanders = 0.1;

// The most that one call can cost its followers: waking a thread, and moving all its output.
constexpr double kWakingSeconds = 5e-6;
constexpr double kHandoverBytesPerSecond = 4e9;

// A contender may save its followers more time than its anchor takes. Such ratios keep their order,
// and stay above zero.
double KeptPositive(double ratio) {
  constexpr double kKnee = 0.1;
  return ratio >= kKnee ? ratio : kKnee * kKnee / (2 * kKnee - ratio);
}

class Contest {
 public:
  Contest(ModelRunner& runner, const std::vector<TunedTask>& tasks)
      : runner_(runner),
        tasks_(tasks),
        followers_(FollowersIn(runner.model())),
        lineup_(DrawLineup(tasks, followers_)) {}

  // Whether the outputs agree is judged later, of the winners.
  std::vector<Trial> Run(Measurer& measurer, double most_seconds) {
    if (lineup_.entries.empty()) return {};
    const TemporaryFolder folder;
    ModelJob job = runner_.Job();
    for (size_t library = 0; library < lineup_.libraries; ++library)
      job.libraries.push_back(Build(library, folder.path()));
    job.kernels.assign(lineup_.kernels.begin(), lineup_.kernels.end());
    job.seconds = std::min({EnoughSeconds(), kMaxSeconds, most_seconds});
    turns_ = measurer.MeasureModel(job).turns;
    const auto fits = [&](const auto& turn) { return turn.size() == 1 + job.kernels.size(); };
    return std::ranges::all_of(turns_, fits) ? Trials() : std::vector<Trial>();
  }

 private:
  // Of a kernel, with all its calls together, in each round.
  struct Times {
    std::vector<double> seconds;  // In one library.
    std::vector<double> baseline;
    std::vector<double> speedups;
  };

  Path Build(size_t library, const Path& folder) const {
    const Schedules& untuned = runner_.UntunedSchedules();
    Schedules schedules = untuned;
    for (size_t task = 0; task < schedules.size(); ++task) {
      const auto tuned =
          std::ranges::find(tasks_, runner_.model().tasks[task].workload.key, &TunedTask::key);
      if (tuned != tasks_.end()) schedules[task].schedule = ScheduleIn(library, *tuned);
    }
    if (std::ranges::equal(schedules, untuned, {}, &ChosenSchedule::schedule,
                           &ChosenSchedule::schedule))
      return runner_.Untuned();
    Path path = folder / fmt::format("{}.so", library);
    runner_.Build(schedules, path);
    return path;
  }

  const Schedule& ScheduleIn(size_t library, const TunedTask& tuned) const {
    for (const Lineup::Entry& entry : lineup_.entries) {
      if (entry.tuned == &tuned && entry.library == library) return entry.schedule;
    }
    return tuned.anchor;
  }

  // A turn has a run that warms the caches, and one that counts.
  double EnoughSeconds() const {
    double model_seconds = 0;
    for (const TunedTask& tuned : tasks_) model_seconds += tuned.anchor_seconds_in_model();
    return kRounds * static_cast<double>(lineup_.libraries) * std::max(2 * model_seconds, 0.03);
  }

  // The anchor gets a trial too, so that it outranks the contenders that it has beaten.
  std::vector<Trial> Trials() const {
    std::vector<Trial> trials;
    std::set<const TunedTask*> entered;
    const auto add = [&](const TunedTask& tuned, const Schedule& schedule, size_t library) {
      const std::optional<Measurement> measurement = Summarize(tuned, library);
      if (!measurement) return;
      trials.push_back({.id = NewId(),
                        .key = tuned.winner.key,
                        .device = tuned.device,
                        .schedule = schedule,
                        .anchor = tuned.anchor,
                        .timing = Timing::kInModel,
                        .measurement = *measurement,
                        .estimate = tuned.space->EstimateCycles(schedule)});
    };
    for (const auto& [tuned, schedule, library] : lineup_.entries) {
      if (entered.insert(tuned).second) add(*tuned, tuned->anchor, 0);
      add(*tuned, schedule, library);
    }
    return trials;
  }

  std::optional<Measurement> Summarize(const TunedTask& tuned, size_t library) const {
    const Times own = TimesOf(tuned.key(), library);
    if (own.seconds.size() < kFewestRounds) return std::nullopt;
    const double ratio =
        1 / Median(own.speedups) + CostToFollowers(tuned, library) / Median(own.baseline);
    return Measurement{.seconds = Median(own.seconds) / tuned.task->uses,
                       .ratio = KeptPositive(ratio)};
  }

  // In seconds. Only a change that is sure counts: the noise of a large follower would drown all
  // that a small kernel does.
  double CostToFollowers(const TunedTask& tuned, size_t library) const {
    double cost = 0;
    for (const std::string& follower : followers_.at(tuned.key())) {
      const Times times = TimesOf(follower, library);
      if (const Gain gain = GainOf(times.speedups); !gain.within_noise)
        cost += Median(times.baseline) * (1 / gain.speedup - 1);
    }
    const Operand& output = tuned.task->workload.operands[0];
    const auto bytes = static_cast<double>(Typical(SpanOf(output)) * SizeOf(output.dtype));
    const double most = tuned.task->uses * (kWakingSeconds + bytes / kHandoverBytesPerSecond);
    return std::clamp(cost, -most, most);
  }

  // How long a library's other kernels took in a round, over the baseline's. That is the machine's
  // drift, and the luck of where the library lies in memory.
  double PaceOf(size_t round, size_t library) const {
    const auto bystanders = [&](const std::vector<double>& turn) {
      double seconds = turn[0];
      for (const std::string& key : lineup_.affected[library]) seconds -= turn[ColumnOf(key)];
      return seconds;
    };
    const double baseline = bystanders(turns_[round]);
    const double seconds = bystanders(turns_[round + library]);
    return std::min(baseline, seconds) > kLeastShareOfBystanders * turns_[round][0]
               ? seconds / baseline
               : 1;
  }

  size_t ColumnOf(const std::string& key) const {
    return 1 + std::distance(lineup_.kernels.begin(), lineup_.kernels.find(key));
  }

  Times TimesOf(const std::string& key, size_t library) const {
    const size_t column = ColumnOf(key);
    Times times;
    for (size_t round = 0; round + lineup_.libraries <= turns_.size(); round += lineup_.libraries) {
      const double baseline = turns_[round][column];
      const double seconds = turns_[round + library][column] / PaceOf(round, library);
      // A kernel in a branch that was not taken has no time.
      if (baseline <= 0 || seconds <= 0) continue;
      times.seconds.push_back(seconds);
      times.baseline.push_back(baseline);
      times.speedups.push_back(baseline / seconds);
    }
    return times;
  }

  ModelRunner& runner_;
  const std::vector<TunedTask>& tasks_;
  Followers followers_;
  Lineup lineup_;
  std::vector<std::vector<double>> turns_;
};

}  // namespace

void TakeWinners(Store& store, std::vector<TunedTask>& tasks) {
  std::vector<Key> keys(tasks.size());
  std::ranges::transform(tasks, keys.begin(),
                         [](const TunedTask& tuned) { return tuned.winner.key; });
  const std::vector<std::vector<Record>> records = store.Lookup(keys, Neighbours::kOnMiss);
  for (size_t index = 0; index < tasks.size(); ++index) {
    const auto winner = std::ranges::find_if(records[index], [&](const Record& record) {
      return record.key == keys[index] && tasks[index].space->Contains(record.schedule);
    });
    if (winner != records[index].end()) tasks[index].winner = *winner;
  }
}

void ConfirmInModel(ModelRunner& runner, const TuningContext& context, double seconds,
                    std::vector<TunedTask>& tasks) {
  const std::vector<Trial> trials = Contest(runner, tasks).Run(context.measurer, seconds);
  if (!trials.empty()) context.store.Add(trials);
  TakeWinners(context.store, tasks);
}

}  // namespace tunesmith
