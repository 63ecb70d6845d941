#pragma once

#include <utility>

#include "compiler/expr/expr.h"

namespace tunesmith {

// A float, rounded with halves to even, moved by the integer `zero`, and held within `bounds`, as
// an integer of at most 16 bits. NaN gives the lower bound. It takes only instructions that are
// fast, and alike, on every processor.
Expr RoundInto(DType dtype, const Expr& x, const Expr& zero, std::pair<double, double> bounds);

// The floats that `e` rounds in that way, and the types of the results.
Exprs RoundedIn(const Expr& e);
std::vector<DType> TypesRoundedInto(const Expr& e);

}  // namespace tunesmith
