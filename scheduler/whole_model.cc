#include "scheduler/whole_model.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/library/library.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr size_t kContenders = 2;
constexpr int kMaxPasses = 3;
constexpr size_t kConfirmations = kConfirmationsOfWinner + 1;
constexpr double kRounds = 12;
constexpr double kMaxSeconds = 20;

class Confirmation {
 public:
  Confirmation(const Model& model, const TuningContext& context, const TuningResult& result,
               ModelJob job)
      : model_(model),
        context_(context),
        job_(std::move(job)),
        schedules_(ChooseSchedules(model, context.target, {})) {
    for (const TunedTask& tuned : result.tasks) {
      entries_.push_back({&tuned});
      schedules_[tuned.task - model.tasks.data()].schedule = tuned.anchor;
      model_seconds_ += tuned.task->uses * tuned.untuned_seconds;
    }
    std::ranges::stable_sort(entries_, std::greater(), [](const Entry& entry) {
      return entry.tuned->task->uses * entry.tuned->untuned_seconds;
    });
    entries_.resize(std::min(entries_.size(), kMaxProfiledKernels));
    for (const Entry& entry : entries_) job_.kernels.push_back(entry.tuned->task->workload.key);
  }

  // When a winner falls, the next may be one that has not been in the model yet.
  void Run() {
    for (int pass = 0; pass < kMaxPasses; ++pass) {
      const size_t contenders = ChooseContenders();
      if (contenders == 0) return;
      job_.libraries.resize(1 + contenders);
      for (size_t library = pass == 0 ? 0 : 1; library <= contenders; ++library) Build(library);
      // A turn has a run that warms the caches, and one that counts.
      job_.seconds = std::min(kMaxSeconds, kRounds * static_cast<double>(1 + contenders) *
                                               std::max(2 * model_seconds_, 0.03));
      if (!Store(context_.measurer.MeasureModel(job_))) return;
    }
  }

 private:
  struct Entry {
    const TunedTask* tuned;
    std::set<Schedule> confirmed;
    std::vector<Schedule> contenders;
  };

  Key KeyOf(const Entry& entry) const {
    return KeyFor(entry.tuned->task->workload, context_.target);
  }

  // Those that are ahead of the anchor and of all that have had their turn. Returns the most of any
  // workload.
  size_t ChooseContenders() {
    std::vector<Key> keys;
    for (const Entry& entry : entries_) keys.push_back(KeyOf(entry));
    const std::vector<std::vector<Record>> records =
        context_.store.Lookup(keys, Neighbours::kOnMiss);
    size_t most = 0;
    for (size_t index = 0; index < entries_.size(); ++index) {
      Entry& entry = entries_[index];
      entry.contenders.clear();
      for (const Record& record : records[index]) {
        if (record.key != keys[index] || record.anchor != entry.tuned->anchor) continue;
        if (record.schedule == record.anchor || entry.contenders.size() == kContenders ||
            entry.confirmed.contains(record.schedule))
          break;
        if (entry.tuned->space->Contains(record.schedule))
          entry.contenders.push_back(record.schedule);
      }
      entry.confirmed.insert(entry.contenders.begin(), entry.contenders.end());
      most = std::max(most, entry.contenders.size());
    }
    return most;
  }

  // The first has the anchors, and each further one a contender of every workload that has so many.
  void Build(size_t library) {
    std::vector<ChosenSchedule> schedules = schedules_;
    for (const Entry& entry : entries_) {
      if (library > 0 && library <= entry.contenders.size())
        schedules[entry.tuned->task - model_.tasks.data()].schedule = entry.contenders[library - 1];
    }
    job_.libraries[library] = folder_.path() / fmt::format("{}.so", library);
    WriteLibrary(model_, context_.target, schedules, {job_.libraries[library]});
  }

  // Whether the outputs agree is judged later, of the winners. False if there are no times.
  bool Store(const ModelMeasurement& measurement) {
    const size_t libraries = job_.libraries.size();
    const size_t rounds = measurement.turns.size() / libraries;
    const auto fits = [&](const std::vector<double>& turn) {
      return turn.size() == 1 + entries_.size();
    };
    if (rounds < kConfirmations || !std::ranges::all_of(measurement.turns, fits)) return false;
    std::vector<Trial> trials;
    for (size_t index = 0; index < entries_.size(); ++index) {
      const Entry& entry = entries_[index];
      for (size_t library = 1; library <= entry.contenders.size(); ++library) {
        for (size_t part = 0; part < kConfirmations; ++part) {
          std::vector<double> times;
          std::vector<double> ratios;
          for (size_t round = part; round < rounds; round += kConfirmations) {
            const double anchor = measurement.turns[round * libraries][1 + index];
            const double own = measurement.turns[round * libraries + library][1 + index];
            // A kernel in a branch that was not taken has no time.
            if (anchor <= 0 || own <= 0) continue;
            times.push_back(own / entry.tuned->task->uses);
            ratios.push_back(own / anchor);
          }
          if (times.empty()) continue;
          const Schedule& schedule = entry.contenders[library - 1];
          trials.push_back({.id = NewId(),
                            .key = KeyOf(entry),
                            .device = entry.tuned->device,
                            .schedule = schedule,
                            .anchor = entry.tuned->anchor,
                            .confirmation = true,
                            .measurement = {.seconds = Median(times), .ratio = Median(ratios)},
                            .estimate = entry.tuned->space->EstimateCycles(schedule)});
        }
      }
    }
    context_.store.Add(trials);
    return true;
  }

  const Model& model_;
  const TuningContext& context_;
  ModelJob job_;
  std::vector<ChosenSchedule> schedules_;
  std::vector<Entry> entries_;  // Those that take the most time.
  double model_seconds_ = 0;
  TemporaryFolder folder_;
};

}  // namespace

void ConfirmInModel(const Model& model, const TuningContext& context, const TuningResult& result,
                    ModelJob job) {
  Confirmation(model, context, result, std::move(job)).Run();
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
