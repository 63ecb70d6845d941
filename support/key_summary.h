#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/key.h"

// What matters most in a key: to its schedule, and to someone who reads a table.

namespace tunesmith {

// The operations that shape a kernel's loops: the first, and any later product, window or work
// along axes. The others are element-wise, and fused behind these.
std::vector<const Operation*> MainOperations(const WorkloadKey& key);

// Whether two workloads have the same main operations on the same types, whatever else is fused.
// Text that is no key is like only itself.
bool SameMainWork(std::string_view a, std::string_view b);

// A workload's main operations with their shapes, and only the names of the others. Text that is no
// key stays as it is.
std::string BriefKey(std::string_view workload);

// Names the fields in which a stored key differs from the wanted one.
std::string DescribeDifference(const Key& stored, const Key& wanted);

}  // namespace tunesmith
