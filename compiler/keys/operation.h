#pragma once

#include "compiler/ops/primitive.h"

namespace tunesmith {

// The node for one operation of a key, as it was just before fusion. None of `inputs` is marked as
// constant yet. Attributes that nothing reads are left out of it.
Node NodeOf(const Operation& operation, const Values& inputs, const Wanted& wanted);

}  // namespace tunesmith
