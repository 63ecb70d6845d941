#pragma once

#include <cstdint>

#include "support/isa.h"

namespace tunesmith::runtime {

// The first part of `set` or of `features` that this CPU or its operating system lacks, or null.
const char* MissingFeature(Isa set, CpuFeatures features = 0);

// Those that work here, beside an instruction set that does.
CpuFeatures HostFeatures(Isa set);

// The cores that this process may use: its affinity mask, capped by its cgroup's CPU quota.
int UsableCores();

// Tells the core that this thread is waiting in a loop.
inline void Relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

int64_t MonotonicNanoseconds();

}  // namespace tunesmith::runtime
