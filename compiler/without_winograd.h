#pragma once

#include "compiler/pipeline.h"

namespace tunesmith {

// Bars Winograd's method from the workloads that it fits. They get keys of their own, since times
// rank only under one anchor, and an anchor may use the method.
Model WithoutWinograd(Model model);

}  // namespace tunesmith
