#pragma once

#include "compiler/workload/workload.h"

namespace tunesmith {

// Whether an operand is a constant that is read in one place, and alike in every run, so that a
// kernel may have it in any order that it likes.
bool PacksAtCompileTime(const Workload& workload, int operand);

}  // namespace tunesmith
