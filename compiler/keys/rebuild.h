#pragma once

#include "compiler/workload/workload.h"
#include "support/key.h"

namespace tunesmith {

// Whether it is the last of one of the nodes that were joined into a chain or a recurrence.
bool EndsLink(const Operation& operation);

// The workload that has exactly this key, and is sound to measure. Refuses a key that has none. The
// work that this takes grows with the operations, and not with the tensors.
Workload Rebuild(const WorkloadKey& key);

}  // namespace tunesmith
