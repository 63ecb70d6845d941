#pragma once

#include <algorithm>

#include "compiler/expr/analysis.h"

// Small tests of expressions that forms, tiles and emitters share.

namespace tunesmith {

// Whether it is a constant whose bits are all zero, in every lane.
inline bool IsZero(const Expr& e) {
  return e.op() == Op::kBroadcast ? IsZero(e.arg(0))
                                  : e.op() == Op::kConstant && e->value.integer == 0;
}

// Whether an index moves evenly, and never backwards, along every axis.
inline bool RisesEvenly(const Expr& index, const Axes& axes) {
  return FindAll(index, Op::kRead).empty() && std::ranges::all_of(axes, [&](const Axis& axis) {
           return FixedStrideOf(index, axis.variable) >= 0;
         });
}

}  // namespace tunesmith
