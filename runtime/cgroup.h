#pragma once

#include <cstdint>

// The tightest limits of this process's control group and those above it, in either version. Each
// is huge if there is none.

namespace tunesmith::runtime {

int64_t CgroupCores();  // The CPU quota, rounded up.
int64_t CgroupMemoryBytes();

}  // namespace tunesmith::runtime
