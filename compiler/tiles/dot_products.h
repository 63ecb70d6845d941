#pragma once

#include "compiler/forms/contraction.h"
#include "compiler/tiles/blocking.h"

namespace tunesmith {

// A product whose vectors run along its one axis of depth, so that both factors are read where they
// lie. Each sum ends by adding up its lanes.
struct DotProducts {
  const Contraction& form;
  int lanes;
  int64_t rows;   // That share the loads of a column.
  int64_t ahead;  // The columns by which a prefetch leads, if any.

  // Writes one thread's loops over some columns of an item.
  void Multiply(LoopBuilder& loops, const Bindings& item, const IndexRange& columns) const;
};

}  // namespace tunesmith
