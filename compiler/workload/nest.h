#pragma once

#include "compiler/workload/workload.h"

namespace tunesmith {

// A stage over flat buffers: its reads are loads, guarded where they can be out of bounds, and
// `at` holds one index. Buffers have the numbers of the operands.
using Nest = Stage;

// Orders the spatial axes as the output lies in memory, and the reduced axes as the first operand
// that they move through does. Axes of one element are dropped.
Nest Flatten(const Workload& workload, const Stage& stage);

// Joins neighbouring axes that every access walks as one. After this a 1x1 convolution over
// channels-last tensors is a matrix product, and an element-wise stage a single loop.
Nest MergeAxes(Nest nest);

inline Nest CanonicalNest(const Workload& workload, const Stage& stage) {
  return MergeAxes(Flatten(workload, stage));
}

}  // namespace tunesmith
