#pragma once

#include "compiler/loops/builder.h"
#include "compiler/loops/vectorize.h"
#include "compiler/workload/nest.h"

namespace tunesmith {

// A nest whose innermost axis is far shorter than a vector, as that of a channel shuffle is, can
// fill its vectors with a few points of the next axis.

bool CanWeave(const Nest& nest, int lanes);

// Writes the results for a piece of `axis`, at every point of the `woven` one within it.
void StoreWoven(LoopBuilder& loops, const Nest& nest, const Expr& axis, const Piece& piece,
                const Axis& woven, const Bindings& point);

}  // namespace tunesmith
