#pragma once

#include "compiler/sketches/sketch.h"

namespace tunesmith {

// The sketches of a workload with samples. Each has a variant for every sample, of which a call
// takes one by its bulk. `fit` gives the sketches for one variant.
Sketches ComposeBySize(const Workload& workload, const Target& target, ComposeSketches* fit);

}  // namespace tunesmith
