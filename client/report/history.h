#pragma once

#include <vector>

#include "support/trial.h"

namespace tunesmith {

struct WorkloadTrials {
  int uses = 0;
  std::vector<Trial> trials;
};

// The summed time of a model's tuned workloads, under the winners of one moment.
struct Milestone {
  double tuning_seconds = 0;
  double model_seconds = 0;
};

// Goes through the trials in the order in which they were made, and gives the start, each change of
// a winner's ratio, and the end. A gap of minutes is taken for a pause, and does not count. Empty
// if no workload has a record.
std::vector<Milestone> ReplayTuning(const std::vector<WorkloadTrials>& workloads);

}  // namespace tunesmith
