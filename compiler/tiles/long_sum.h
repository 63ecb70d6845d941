#pragma once

#include <functional>

#include "compiler/loops/builder.h"
#include "compiler/workload/stage.h"

namespace tunesmith {

// The rounding error of a float sum can grow with every term. Up to so many it stays near 1e-5.
constexpr int64_t kLongSum = 1024;

// The terms of a reduction, and how many of them one piece of straight code takes.
struct Depth {
  Axes axes;
  int64_t step = 1;  // Along the last axis. If that is over 1, the axis has a fixed extent.
  int64_t longest = kLongSum;
};

// Adds `count` terms from `first` on along the last axis, at a point of the others.
using AddTerms = std::function<void(const Bindings& outer, const Expr& first, int64_t count)>;

// Has `add` put every term into the assignable `totals`, which hold the total of none. Long float
// sums are taken in blocks.
void ReduceInBlocks(LoopBuilder& loops, Reducer reducer, const Depth& depth, const Exprs& totals,
                    const AddTerms& add);

}  // namespace tunesmith
