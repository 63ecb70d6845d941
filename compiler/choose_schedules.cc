#include "compiler/choose_schedules.h"

namespace tunesmith {
namespace {

// A schedule from elsewhere has not been measured here, so the estimate must not speak against it.
constexpr double kNearestEstimateLimit = 1.15;

// Such a record has been measured here, and at this size, so it knows better than the estimate.
bool IsAnotherFusion(const Key& stored, const Key& wanted) {
  return stored.workload != wanted.workload && stored.target == wanted.target &&
         stored.threads == wanted.threads &&
         FirstOperation(stored.workload) == FirstOperation(wanted.workload);
}

}  // namespace

std::string_view Name(Source source) {
  constexpr std::string_view kNames[] = {"tuned", "nearest", "fallback"};
  return kNames[static_cast<int>(source)];
}

ChosenSchedule ChooseSchedule(const ScheduleSpace& space, const Key& key,
                              const std::vector<Record>& records) {
  for (const Record& record : records) {
    if (record.key == key && space.Contains(record.schedule))
      return {record.schedule, Source::kTuned};
  }
  const auto miss = [&](const Record& record) {
    return record.key == key ? "tuned for another version of its sketch"
                             : DescribeDifference(record.key, key);
  };
  const double limit = kNearestEstimateLimit * space.EstimateCycles(space.fallback());
  for (const Record& record : records) {
    const std::optional<Schedule> adapted = space.Adapt(record.schedule);
    if (adapted && (IsAnotherFusion(record.key, key) || space.EstimateCycles(*adapted) <= limit))
      return {*adapted, Source::kNearest, miss(record)};
  }
  return {space.fallback(), Source::kFallback, records.empty() ? kNoRecord : miss(records[0])};
}

std::vector<ChosenSchedule> ChooseSchedules(const Model& model, const Target& target,
                                            const Lookup& lookup) {
  std::vector<ChosenSchedule> chosen;
  for (const Task& task : model.tasks) {
    const Key key = KeyFor(task.workload, target);
    const ScheduleSpace space(task.workload, target);
    chosen.push_back(
        task.tunable() ? ChooseSchedule(space, key, lookup ? lookup(key) : std::vector<Record>())
                       : ChosenSchedule{space.fallback(), Source::kFallback, "sized at run time"});
  }
  return chosen;
}

}  // namespace tunesmith
