#pragma once

#include "compiler/ops/call.h"

namespace tunesmith {

// Convolves without a bias, as the call's attributes say.
ValueRef Convolve(Call& call, const ValueRef& x, const ValueRef& weights);

}  // namespace tunesmith
