#pragma once

#include <optional>

#include "compiler/graph/graph.h"
#include "compiler/loops/builder.h"

// Some of the runtime's routines as kernels for a GPU, which so need not wait for the host. Each
// has one way to run, and is not tuned.

namespace tunesmith {

// It takes the node's outputs and inputs, and the sizes that SizesUsedBy lists. Nothing if the
// routine has to run on the host.
std::optional<Kernel> GpuKernelFor(const Node& routine);

// These take the sizes that runtime/routines.h lists.

// Its second output is a report: whether all are in range, and if it has room for them, the first
// that is not and its bound. Such an index becomes 0. Unless they `count_from_end`, the bounds are
// the most that the indices may be.
void WriteIndexCheck(LoopBuilder& loops, const Node& routine, bool count_from_end);
void WriteTopK(LoopBuilder& loops, const Node& routine);
void WriteCumulation(LoopBuilder& loops, const Node& routine);

}  // namespace tunesmith
