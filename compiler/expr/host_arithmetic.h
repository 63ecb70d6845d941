#pragma once

#include "compiler/expr/scalar.h"
#include "runtime/arithmetic.h"

namespace tunesmith {

// What the runtime calls an operation of a size.
runtime::Arithmetic HostArithmeticFor(Op op);

}  // namespace tunesmith
