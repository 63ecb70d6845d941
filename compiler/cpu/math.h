#pragma once

#include "compiler/expr/expr.h"

namespace tunesmith {

// Generated code imports nothing, so it computes exp, log, tanh, erf, pow and the logistic function
// from arithmetic, in vectors. Returns that arithmetic, which may hold calls of the others, or an
// undefined expression if `call` is none of them.
Expr ExpandMath(const Expr& call);

}  // namespace tunesmith
