#pragma once

#include "client/flags/options.h"
#include "client/output/result.h"
#include "proto/protocol.h"
#include "scheduler/scheduler.h"
#include "support/stopwatch.h"

namespace tunesmith {

struct SearchOptions {
  Budget budget;
  uint64_t seed = 0;
  Strategy strategy = Strategy::kEvolution;
};

struct TuneOptions {
  SearchOptions search;  // Its seconds are those of the whole command.
  bool trials_given = false;
  Stopwatch since_start;
  DatabaseOptions database;
  std::vector<std::string> spellings;  // Of the targets.
  TargetOptions target;                // What they have in common.

  std::vector<std::string> models;
  ModelOptions model;  // What those have in common.
  bool send_data = false;

  std::vector<std::string> workloads;
  bool source = false;

  bool watch = false;
  bool retry = false;

  // At least one.
  std::vector<TargetRequest> Targets() const {
    std::vector<TargetRequest> targets;
    targets.reserve(spellings.size());
    for (const std::string& spelling : spellings) targets.push_back({spelling, target.threads});
    return targets.empty() ? std::vector<TargetRequest>{target} : targets;
  }
};

Report TuneModels(const TuneOptions& options);
Report TuneKeys(const TuneOptions& options);
Report TuneMisses(const TuneOptions& options);

}  // namespace tunesmith
