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

// The workloads to tune of one model, with no key twice.
struct Portfolio {
  std::vector<const Task*> tasks;
  int64_t weight_bytes = 0;  // Of the whole model.
};

using Portfolios = std::vector<Portfolio>;

// With no key twice.
std::vector<const Task*> DistinctTasks(const Portfolios& portfolios);

inline Portfolio PortfolioOf(const Model& model) {
  return {TasksToTune(model), model.weight_bytes};
}

// What a gain is worth, where several portfolios share a budget.
enum class Worth : uint8_t {
  kShareOfModel,  // So a small model counts as much as a large one.
  kSeconds,
};

enum class Ending : uint8_t { kTrials, kTime, kPlateau, kExhausted };

struct TunedTask {
  const Task* task;
  std::shared_ptr<const ScheduleSpace> space;
  std::string device;
  int64_t trials;
  Schedule anchor;
  double anchor_seconds;
  double fallback_ratio;
  Record winner;
  std::vector<Schedule> contenders;  // To be timed in the model, the most promising first.
  int64_t model_bytes;
  std::optional<double> bound_seconds;

  const std::string& key() const { return task->workload.key; }
  double anchor_seconds_in_model() const { return task->uses * anchor_seconds; }
  double untuned_seconds() const { return anchor_seconds * fallback_ratio; }
  double tuned_seconds() const {
    return winner.anchor == anchor ? anchor_seconds * winner.ratio : winner.seconds;
  }
};

struct TuningResult {
  std::vector<std::vector<TunedTask>> tasks;  // Of each portfolio.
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

// Gives every workload a record, then spends the budget where the most can be recovered. A workload
// of several portfolios is tuned once.
TuningResult TuneWorkloads(const Portfolios& portfolios, Worth worth, const TuningContext& context,
                           const Budget& budget, const OnProgress& on_progress = {});

}  // namespace tunesmith
