#pragma once

#include <vector>

#include "scheduler/scheduler.h"

// What is judged on the model as a whole, where a kernel meets the caches as its neighbours leave
// them.

namespace tunesmith {

// Makes each task's winner the one that a build would take.
void TakeWinners(Store& store, std::vector<TunedTask>& tasks);

// Times the tasks' contenders inside the model, in turns with their anchors, stores the ratios,
// which outrank those of a kernel alone, and takes the winners. `job` brings the inputs and may
// bring the untuned model, as its first library, and the most seconds to spend on timing.
void ConfirmInModel(const Model& model, const TuningContext& context, ModelJob job,
                    std::vector<TunedTask>& tasks);

struct Gain {
  double speedup = 1;  // Of the second library over the first: the median over their turns.
  bool within_noise = true;
};

// Of a job with two libraries.
Gain GainOf(const ModelMeasurement& measurement);

}  // namespace tunesmith
