#pragma once

#include <vector>

#include "scheduler/model_runner.h"
#include "scheduler/scheduler.h"

// What is judged on the model as a whole, where a kernel meets the caches as its neighbours leave
// them.

namespace tunesmith {

// Makes each task's winner the one that a build would take.
void TakeWinners(Store& store, std::vector<TunedTask>& tasks);

// Times the tasks' contenders inside the runner's model, in turns with their anchors, for at most
// `seconds`. Each is judged with what it does to the kernels that follow it. Stores the ratios,
// which outrank those of a kernel alone, and takes the winners.
void ConfirmInModel(ModelRunner& runner, const TuningContext& context, double seconds,
                    std::vector<TunedTask>& tasks);

}  // namespace tunesmith
