#pragma once

#include <vector>

#include "scheduler/scheduler.h"

// What is judged on the model as a whole, where a kernel meets the caches as its neighbours leave
// them.

namespace tunesmith {

// Times the tasks' contenders inside the model, in turns with their anchors, and stores the ratios,
// which outrank those of a kernel alone. Then each task's winner is the one that a build would
// take. `job` brings the inputs and, if there is one, the untuned model as its first library.
void ConfirmInModel(const Model& model, const TuningContext& context, ModelJob job,
                    std::vector<TunedTask>& tasks);

struct Gain {
  double speedup = 1;  // Of the second library over the first: the median over their turns.
  bool within_noise = true;
};

// Of a job with two libraries.
Gain GainOf(const ModelMeasurement& measurement);

}  // namespace tunesmith
