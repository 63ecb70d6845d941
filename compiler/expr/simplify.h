#pragma once

#include "compiler/expr/expr.h"

namespace tunesmith {

// A simpler form of `op` applied to `args`, or an undefined expression when no rule applies.
Expr Simplify(Op op, const Exprs& args);

}  // namespace tunesmith
