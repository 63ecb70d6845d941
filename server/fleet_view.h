#pragma once

#include <optional>

#include "server/fleet.h"
#include "support/trial.h"

namespace tunesmith {

struct Hub;

// A server at one moment, for a person to look at.
struct FleetView {
  // Of the workloads that were tuned last on one platform.
  struct Gain {
    int64_t workloads = 0;
    int64_t trials = 0;
    double speedup = 1;  // Over their anchors: the geometric mean.
  };

  std::map<Hardware, Fleet::Load> pools;
  std::vector<Fleet::Run> runs;
  std::map<MissState, int64_t> miss_counts;
  std::map<Platform, Gain> gains;

  // What takes a `read` token to list. Without it the runs have no names either.
  struct Names {
    std::vector<WorkerStatus> workers;
    std::vector<Miss> open_misses;  // The costliest few, as are those that have failed.
    std::vector<Miss> failed_misses;
    std::vector<KeySummary> best_gains;
  };
  std::optional<Names> names;
};

FleetView ViewOf(Hub& hub, bool with_names);

}  // namespace tunesmith
