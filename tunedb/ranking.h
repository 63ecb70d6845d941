#pragma once

#include <vector>

#include "support/culprit.h"
#include "support/trial.h"

namespace tunesmith {

// Whether a trial counts towards its schedule's record.
inline bool Confirms(const Trial& trial) {
  return trial.timing != Timing::kBrief && trial.measurement.outcome == Outcome::kOk;
}

// Whether a trial keeps its schedule from ever being built.
inline bool Disqualifies(const Trial& trial) {
  const Outcome outcome = trial.measurement.outcome;
  return (outcome == Outcome::kWrong || outcome == Outcome::kCrashed) &&
         CulpritOf(trial.measurement) == Culprit::kCandidate;
}

// The confirmed schedules among one key's trials, best first, with a record for each anchor that
// one was timed against. A schedule that has ever been wrong or crashed is left out.
//
// Under one anchor, those that were timed in a model come first, and are judged by those timings
// alone. Then come the rest. Each group is in order of median ratio, then of text. Between the
// leaders of two anchors, a timing of both against any one anchor decides, and otherwise their
// seconds do.
//
// The order of the trials does not matter, so merged databases and concurrent tuners agree.
std::vector<Record> RankRecords(const std::vector<Trial>& trials);

// The winner, and the schedules that could still take its place: none ahead of them has beaten them
// against the same anchor, and in the same kind of timing.
std::vector<Schedule> UnbeatenSchedules(const std::vector<Trial>& trials);

// The first of some ranked records, not counting those of a sketch that has a newer version among
// them. There must be one.
const Record& NewestWinner(const std::vector<Record>& records);

}  // namespace tunesmith
