#pragma once

#include <vector>

#include "support/trial.h"

namespace tunesmith {

// Whether a trial counts towards its schedule's record.
inline bool Confirms(const Trial& trial) {
  return trial.timing != Timing::kBrief && trial.measurement.outcome == Outcome::kOk;
}

// Whether a trial keeps its schedule from ever winning.
inline bool Disqualifies(const Trial& trial) {
  const Outcome outcome = trial.measurement.outcome;
  return outcome == Outcome::kWrong || outcome == Outcome::kCrashed;
}

// The confirmed schedules among one key's trials: first those that were timed in a model, and
// judged by those timings alone, then the rest. Each group is in order of median ratio, then of
// text. One that has ever been wrong or crashed is left out. The order of the trials does not
// matter, so merged databases and concurrent tuners agree on the winner.
std::vector<Record> RankRecords(const std::vector<Trial>& trials);

}  // namespace tunesmith
