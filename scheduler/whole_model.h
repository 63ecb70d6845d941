#pragma once

#include <vector>

#include "scheduler/scheduler.h"

// What is judged on the model as a whole, where a kernel meets the caches as its neighbours leave
// them.

namespace tunesmith {

// Times the tuned workloads' leading schedules inside the model, in turns with their anchors, and
// stores the ratios as confirmations. Those outnumber the ones of a kernel alone, so a schedule
// that is slower in the model does not win. `job` brings the inputs.
void ConfirmInModel(const Model& model, const TuningContext& context, const TuningResult& result,
                    ModelJob job);

struct Gain {
  double speedup = 1;  // Of the second library over the first: the median over their turns.
  bool within_noise = true;
};

// Of a job with two libraries.
Gain GainOf(const ModelMeasurement& measurement);

}  // namespace tunesmith
