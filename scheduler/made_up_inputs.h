#pragma once

#include <functional>
#include <vector>

#include "measure/loaded_library.h"

namespace tunesmith {

// Whether a run of the model takes these inputs.
using TakesInputs = std::function<bool(const std::vector<Tensor>&)>;

// Seeded inputs on which a model does a full run's work: masks are open, lengths are those of the
// sequences, positions count up, and other integers vary. Only a run can tell what range an integer
// has, so they are tried, from the most telling down to zeros. Those come back if nothing is taken.
// A model that leaves no choice is not run.
std::vector<Tensor> MakeUpInputs(const std::vector<LoadedLibrary::Port>& ports,
                                 const TakesInputs& takes);

}  // namespace tunesmith
