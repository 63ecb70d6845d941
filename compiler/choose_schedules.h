#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/faulty_code.h"
#include "compiler/pipeline.h"
#include "compiler/sketches/space.h"
#include "support/trial.h"

namespace tunesmith {

// The records that could serve a key: its own first, best first, then those of the nearest keys.
using Lookup = std::function<std::vector<Record>(const Key&)>;

enum class Source : uint8_t { kTuned, kNearest, kFallback };
std::string_view Name(Source source);

constexpr char kNoRecord[] = "no record";

struct ChosenSchedule {
  Schedule schedule;
  Source source = Source::kFallback;
  std::string miss;  // Why there was no exact record.
};

inline Key KeyFor(const Workload& workload, const Target& target) {
  return {workload.key, target.name, target.threads};
}

// Those of TasksToTune.
std::vector<Key> KeysToTune(const Model& model, const Target& target);

// Takes the first record that is, or can be made, a sound schedule, and otherwise the fallback. If
// that is faulty, another takes its place. Fails with Status::kWrongResult if none is left.
ChosenSchedule ChooseSchedule(const ScheduleSpace& space, const Key& key,
                              const std::vector<Record>& records, const FaultyCode& faulty);

// One for each of the model's tasks. With an empty `lookup` all are fallbacks. `faults` are the
// trials that keep their schedules from being built.
std::vector<ChosenSchedule> ChooseSchedules(const Model& model, const Target& target,
                                            const Lookup& lookup,
                                            const std::vector<Trial>& faults = {});

}  // namespace tunesmith
