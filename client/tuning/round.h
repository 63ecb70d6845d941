#pragma once

#include "client/tuning/deputy.h"

namespace tunesmith {

// What has come of tuning misses.
struct Tally {
  int64_t trials = 0;
  int64_t total_trials = 0;
  Json workloads = Json::array();  // As in ResultFields.
  std::vector<MissMark> failed;
  int64_t unsearched = 0;  // The time was up before their search, so they stay begun.

  void Add(Tally more);
};

// The mark of a miss that `error` keeps from being tuned.
MissMark FailureOf(const Miss& miss, const UserError& error);

// Has deputies tune the round's misses, and marks each as ended or failed. If the fault is the
// database's or that of its workers, it throws, and the misses stay begun.
Tally PlayRound(const DatabaseOptions& database, const MissRound& round);

}  // namespace tunesmith
