#pragma once

#include "compiler/expr/expr.h"

namespace tunesmith {

// Integer arithmetic for a cast between float32 and a 16-bit float, where no instruction does it.
// It follows support/half.h.
Expr ExpandHalfCast(const Expr& cast);

}  // namespace tunesmith
