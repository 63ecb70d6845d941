#pragma once

#include "compiler/pipeline.h"

namespace tunesmith {

// Gives their samples to the tasks whose sizes all follow from the model's open ones.
void TakeSamples(Model& model);

}  // namespace tunesmith
