#pragma once

#include "compiler/loops/kernel.h"
#include "compiler/workload/workload.h"

namespace tunesmith {

// How a kernel's threads share its output, which decides in whose cache a reader finds it.
enum class ThreadSplit : uint8_t {
  kNone,
  kStretches,    // Each thread writes one stretch of the memory: some rows, or some pixels.
  kInterleaved,  // Each writes a part of every row: some columns, or some channels.
};

// Read off the loops, whichever sketch wrote them. The workload has fixed sizes.
ThreadSplit SplitOf(const Kernel& kernel, const Workload& workload, int threads);

}  // namespace tunesmith
