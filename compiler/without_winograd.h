#pragma once

#include "compiler/pipeline.h"
#include "support/schedule.h"

namespace tunesmith {

// Bars Winograd's method from the workloads that it fits. They get keys of their own, since times
// rank only under one anchor, and an anchor may use the method.
Model WithoutWinograd(Model model);

bool UsesWinograd(const Schedule& schedule);

}  // namespace tunesmith
