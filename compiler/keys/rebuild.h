#pragma once

#include "compiler/workload/workload.h"
#include "support/key.h"

namespace tunesmith {

// The workload that has exactly this key, and is sound to measure. Refuses a key that has none. The
// work that this takes grows with the operations, and not with the tensors.
Workload Rebuild(const WorkloadKey& key);

}  // namespace tunesmith
