#pragma once

#include "compiler/expr/expr.h"

namespace tunesmith {

// Generated code imports nothing, so it computes exp, log, tanh, erf and pow from arithmetic, in
// vectors. Returns that arithmetic for a call of one of them. It may hold calls of the others.
Expr ExpandMathCall(const Expr& call);

}  // namespace tunesmith
