#pragma once

#include "compiler/pipeline.h"

namespace tunesmith {

// Gives what `numerics` has other than the defaults to the workloads that it can make a difference
// to, on any target. They get keys of their own, since times rank only under one anchor, and an
// anchor may do what they forbid.
Model WithNumerics(Model model, const Numerics& numerics);
Workload WithNumerics(Workload workload, const Numerics& wanted);

}  // namespace tunesmith
