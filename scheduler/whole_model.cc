#include "scheduler/whole_model.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "compiler/library/library.h"
#include "scheduler/stored_schedules.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr double kRounds = 12;
constexpr size_t kFewestRounds = 3;
constexpr double kMaxSeconds = 20;

// Library 0 has the anchors, and library N the Nth contender of every task that has so many.
class Contest {
 public:
  Contest(const Model& model, const TuningContext& context, const std::vector<TunedTask>& tasks)
      : model_(model), context_(context), tasks_(tasks) {
    for (const TunedTask& tuned : tasks) {
      if (!tuned.contenders.empty()) entrants_.push_back(&tuned);
    }
    std::ranges::stable_sort(entrants_, std::greater(),
                             [](const TunedTask* tuned) { return SecondsInModel(*tuned); });
    entrants_.resize(std::min(entrants_.size(), kMaxProfiledKernels));
    for (const TunedTask* tuned : entrants_)
      libraries_ = std::max(libraries_, 1 + tuned->contenders.size());
  }

  // Whether the outputs agree is judged later, of the winners.
  std::vector<Trial> Run(ModelJob job) const {
    if (entrants_.empty()) return {};
    const bool anchors_are_untuned = std::ranges::all_of(
        tasks_, [](const TunedTask& tuned) { return tuned.anchor == tuned.space->fallback(); });
    job.libraries.resize(std::min<size_t>(job.libraries.size(), anchors_are_untuned ? 1 : 0));
    const TemporaryFolder folder;
    for (size_t library = job.libraries.size(); library < libraries_; ++library) {
      job.libraries.push_back(folder.path() / fmt::format("{}.so", library));
      WriteLibrary(model_, context_.target, SchedulesOf(library), {job.libraries.back()});
    }
    for (const TunedTask* tuned : entrants_) job.kernels.push_back(tuned->task->workload.key);
    double model_seconds = 0;
    for (const TunedTask& tuned : tasks_) model_seconds += SecondsInModel(tuned);
    // A turn has a run that warms the caches, and one that counts.
    const double enough =
        kRounds * static_cast<double>(libraries_) * std::max(2 * model_seconds, 0.03);
    job.seconds = std::min({enough, kMaxSeconds, job.seconds > 0 ? job.seconds : HUGE_VAL});
    return TrialsFrom(context_.measurer.MeasureModel(job).turns);
  }

 private:
  using Turns = std::vector<std::vector<double>>;

  static double SecondsInModel(const TunedTask& tuned) {
    return tuned.task->uses * tuned.anchor_seconds;
  }

  static const Schedule& ScheduleIn(size_t library, const TunedTask& tuned) {
    const bool contends = library > 0 && library <= tuned.contenders.size();
    return contends ? tuned.contenders[library - 1] : tuned.anchor;
  }

  std::vector<ChosenSchedule> SchedulesOf(size_t library) const {
    std::vector<ChosenSchedule> schedules = ChooseSchedules(
        model_, context_.target, {}, StoredFaults(context_.store, model_, context_.target));
    for (const Task& task : model_.tasks) {
      const auto tuned = std::ranges::find(tasks_, task.workload.key, &TunedTask::key);
      if (tuned != tasks_.end())
        schedules[&task - model_.tasks.data()].schedule = ScheduleIn(library, *tuned);
    }
    return schedules;
  }

  // The anchor gets a trial too, so that it outranks the contenders that it has beaten.
  std::vector<Trial> TrialsFrom(const Turns& turns) const {
    const auto fits = [&](const auto& turn) { return turn.size() == 1 + entrants_.size(); };
    std::vector<Trial> trials;
    if (!std::ranges::all_of(turns, fits)) return trials;
    for (size_t entrant = 0; entrant < entrants_.size(); ++entrant) {
      const TunedTask& tuned = *entrants_[entrant];
      for (size_t library = 0; library <= tuned.contenders.size(); ++library) {
        const std::optional<Measurement> measurement = Summarize(turns, entrant, library);
        if (!measurement) continue;
        const Schedule& schedule = ScheduleIn(library, tuned);
        trials.push_back({.id = NewId(),
                          .key = tuned.winner.key,
                          .device = tuned.device,
                          .schedule = schedule,
                          .anchor = tuned.anchor,
                          .timing = Timing::kInModel,
                          .measurement = *measurement,
                          .estimate = tuned.space->EstimateCycles(schedule)});
      }
    }
    return trials;
  }

  std::optional<Measurement> Summarize(const Turns& turns, size_t entrant, size_t library) const {
    std::vector<double> times;
    std::vector<double> ratios;
    for (size_t round = 0; round + libraries_ <= turns.size(); round += libraries_) {
      const double anchor = turns[round][1 + entrant];
      const double own = turns[round + library][1 + entrant];
      // A kernel in a branch that was not taken has no time.
      if (anchor <= 0 || own <= 0) continue;
      times.push_back(own / entrants_[entrant]->task->uses);
      ratios.push_back(own / anchor);
    }
    if (times.size() < kFewestRounds) return std::nullopt;
    return Measurement{.seconds = Median(times), .ratio = Median(ratios)};
  }

  const Model& model_;
  const TuningContext& context_;
  const std::vector<TunedTask>& tasks_;
  std::vector<const TunedTask*> entrants_;  // The slowest of those with contenders.
  size_t libraries_ = 1;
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

void ConfirmInModel(const Model& model, const TuningContext& context, ModelJob job,
                    std::vector<TunedTask>& tasks) {
  const std::vector<Trial> trials = Contest(model, context, tasks).Run(std::move(job));
  if (!trials.empty()) context.store.Add(trials);
  TakeWinners(context.store, tasks);
}

// By the sign test, which assumes nothing of the noise: the median lies between these two order
// statistics 99 times in 100. Where two copies of one library lie in memory can make up to 1%.
Gain GainOf(const ModelMeasurement& measurement) {
  constexpr double kDeviations = 2.58;
  constexpr double kLeastGain = 1.01;
  std::vector<double> ratios;
  for (size_t turn = 0; turn + 1 < measurement.turns.size(); turn += 2)
    ratios.push_back(measurement.turns[turn].at(0) /
                     std::max(measurement.turns[turn + 1].at(0), 1e-12));
  if (ratios.empty()) return {};
  std::ranges::sort(ratios);
  const auto count = static_cast<double>(ratios.size());
  const auto outside =
      static_cast<size_t>(std::max(0.0, (count - kDeviations * std::sqrt(count)) / 2 - 0.5));
  const double median = Median(ratios);
  const bool faster = ratios[outside] > 1 && median > kLeastGain;
  const bool slower =
      ratios.rbegin()[static_cast<ptrdiff_t>(outside)] < 1 && median < 1 / kLeastGain;
  return {median, !faster && !slower};
}

}  // namespace tunesmith
