#pragma once

#include "compiler/workload/workload.h"

namespace tunesmith {

// Refuses a fixed workload that breaks what a model's operators and passes see to, and sketches and
// measurements count on. This includes Verify.
void ExpectSound(const Workload& workload);

}  // namespace tunesmith
