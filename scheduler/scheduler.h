#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "scheduler/workload_tuner.h"

namespace tunesmith {

struct Budget {
  int64_t trials = 2000;  // In all, with the usable ones that are stored already.
  std::optional<double> seconds;
  bool early_stop = true;
};

enum class Ending : uint8_t { kTrials, kTime, kPlateau, kExhausted };

struct TunedTask {
  const Task* task;
  int64_t trials;
  double untuned_seconds;
  double tuned_seconds;
  Schedule schedule;
  Schedule anchor;
  std::string device;
  std::shared_ptr<const ScheduleSpace> space;
};

struct TuningResult {
  std::vector<TunedTask> tasks;
  int64_t new_trials = 0;
  int64_t total_trials = 0;
  Ending ending = Ending::kTrials;
};

struct TuningProgress {
  int64_t total_trials;
  bool confirming;  // The search is over, and the finalists are being timed again.
};

// Called at the start, and after each piece of work.
using OnProgress = std::function<void(const TuningProgress&)>;

// Gives every workload a record, then spends the budget where the most time can be recovered.
TuningResult TuneModel(const Model& model, const TuningContext& context, const Budget& budget,
                       const OnProgress& on_progress = {});

}  // namespace tunesmith
