#pragma once

#include "support/job.h"
#include "support/trial.h"

namespace tunesmith {

// Runs the job in this process. With no seconds to spend, each library runs once. A model that does
// not load, or refuses its inputs, is kNotBuilt, and one whose device fails is kGivenUp.
ModelMeasurement TimeModel(const ModelJob& job);

// Whether the model was loaded, and its run failed on the data.
bool RefusedItsInputs(const ModelMeasurement& result);

}  // namespace tunesmith
