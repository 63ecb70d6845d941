#include "compiler/choose_schedules.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "support/error.h"
#include "support/key_summary.h"

namespace tunesmith {
namespace {

// A schedule from elsewhere has not been measured here, so the estimate must not speak against it.
constexpr double kNearestEstimateLimit = 1.15;

// Such a record, of another fusion or of another version of its sketch, has been measured here and
// at this size. So it knows better than the estimate.
bool WasMeasuredHere(const Key& stored, const Key& wanted) {
  return stored.target == wanted.target && stored.threads == wanted.threads &&
         SameMainWork(stored.workload, wanted.workload);
}

// Nothing has checked it, and the schedules of a sketch share most of their code. So the slowest of
// another sketch is a safer guess than the fastest of one that has a fault.
Schedule StandInForFallback(const ScheduleSpace& space, const Key& key, const FaultyCode& faulty) {
  constexpr int kDraws = 2000;
  std::set<std::tuple<bool, double, Schedule>> choices;
  const auto offer = [&](const Schedule& schedule) {
    choices.emplace(faulty.HasFaultsIn(schedule.sketch), space.EstimateCycles(schedule), schedule);
  };
  std::ranges::for_each(space.favourites(), offer);
  Random random;
  for (int draw = 0; draw < kDraws; ++draw) offer(space.Sample(random));
  for (const auto& [suspect, cycles, schedule] : choices) {
    if (!faulty.FaultOf(schedule)) return schedule;
  }
  Fail(
      Status::kWrongResult,
      "every schedule has been wrong or has crashed for workload\n  {}\n  `tune db export` has the "
      "causes. If they have been mended, tune the model into a new database",
      key.workload);
}

// An open workload counts as tuned once all its samples are.
ChosenSchedule ChooseForSamples(const Task& task, const ScheduleSpace& space, const Key& key,
                                const Target& target, const Lookup& lookup,
                                const FaultyCode& faulty) {
  Winners winners;
  for (const Task& sample : task.samples) {
    const Key own = KeyFor(sample.workload, target);
    const ScheduleSpace fixed(sample.workload, target);
    std::vector<Schedule>& ranked = winners.emplace_back();
    for (const Record& record : lookup(own)) {
      if (record.key == own && fixed.Contains(record.schedule)) ranked.push_back(record.schedule);
    }
  }
  const size_t untuned = std::ranges::count(winners, 0, &std::vector<Schedule>::size);
  if (untuned == winners.size()) return ChooseSchedule(space, key, {}, faulty);
  const Schedule schedule = space.FromWinners(winners);
  if (faulty.FaultOf(schedule)) {
    ChosenSchedule sound = ChooseSchedule(space, key, {}, faulty);
    sound.miss = "its tuned code was wrong";
    return sound;
  }
  if (untuned > 0) return {schedule, Source::kNearest, "tuned at only some of its sizes"};
  return {schedule, Source::kTuned};
}

}  // namespace

std::vector<Key> KeysToTune(const Model& model, const Target& target) {
  std::vector<Key> keys;
  for (const Task* task : TasksToTune(model)) keys.push_back(KeyFor(task->workload, target));
  return keys;
}

std::string_view Name(Source source) {
  constexpr std::string_view kNames[] = {"tuned", "nearest", "fallback"};
  return kNames[static_cast<int>(source)];
}

ChosenSchedule ChooseSchedule(const ScheduleSpace& space, const Key& key,
                              const std::vector<Record>& records, const FaultyCode& faulty) {
  const auto is_own = [&](const Record& record) {
    return record.key == key && space.Contains(record.schedule);
  };
  for (const Record& record : records) {
    if (is_own(record) && !faulty.Bars(record.schedule)) return {record.schedule, Source::kTuned};
  }
  const auto miss = [&](const Record& record) -> std::string {
    if (is_own(record)) return "its tuned code was wrong";
    return record.key == key ? "tuned for another version of its sketch"
                             : DescribeDifference(record.key, key);
  };
  const std::optional<Outcome> fault = faulty.FaultOf(space.fallback());
  const Schedule fallback = fault ? StandInForFallback(space, key, faulty) : space.fallback();
  const double limit = kNearestEstimateLimit * space.EstimateCycles(fallback);
  for (const Record& record : records) {
    const std::optional<Schedule> adapted = space.Adapt(record.schedule);
    if (adapted && (WasMeasuredHere(record.key, key) || space.EstimateCycles(*adapted) <= limit) &&
        !faulty.FaultOf(*adapted)) {
      return {*adapted, Source::kNearest, miss(record)};
    }
  }
  if (fault) {
    return {fallback, Source::kFallback,
            fault == Outcome::kWrong ? "its fallback was wrong" : "its fallback crashed"};
  }
  return {fallback, Source::kFallback, records.empty() ? kNoRecord : miss(records[0])};
}

std::vector<ChosenSchedule> ChooseSchedules(const Model& model, const Target& target,
                                            const Lookup& lookup,
                                            const std::vector<Trial>& faults) {
  std::vector<ChosenSchedule> chosen;
  for (const Task& task : model.tasks) {
    const Key key = KeyFor(task.workload, target);
    const ScheduleSpace space(task.workload, target);
    FaultyCode faulty(space, target);
    faulty.AddThoseOf(key, faults);
    if (lookup && !task.samples.empty()) {
      chosen.push_back(ChooseForSamples(task, space, key, target, lookup, faulty));
      continue;
    }
    const std::vector<Record> records =
        lookup && task.tunable() ? lookup(key) : std::vector<Record>();
    chosen.push_back(ChooseSchedule(space, key, records, faulty));
    if (!task.tunable()) chosen.back().miss = "sized at run time";
  }
  return chosen;
}

}  // namespace tunesmith
