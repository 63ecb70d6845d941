#pragma once

#include "support/job.h"
#include "support/trial.h"

namespace tunesmith {

// Runs the job in this process. A model that does not load, or refuses its inputs, is kNotBuilt.
ModelMeasurement TimeModel(const ModelJob& job);

}  // namespace tunesmith
