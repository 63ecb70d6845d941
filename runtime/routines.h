#pragma once

#include <cstdint>

#include "runtime/plan.h"

namespace tunesmith::runtime {

// Runs an irregular operator on dense, row-major buffers, and returns the size that it found.
// `buffers` holds the outputs, then the inputs. `sizes` holds the rank and the dimensions of each
// input in turn.
//
//   kNonZero: a bool tensor to the coordinates of its true elements, as int64 [count, rank].
int64_t RunRoutine(Routine routine, void* const* buffers, const int64_t* sizes);

}  // namespace tunesmith::runtime
