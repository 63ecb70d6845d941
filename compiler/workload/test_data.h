#pragma once

#include <vector>

#include "compiler/workload/workload.h"
#include "support/job.h"

namespace tunesmith {

// Describes random arguments for a workload of fixed size, on which a wrong kernel shows and a
// right one passes: divisors stay away from zero, clipping bounds leave room between them, and
// weights are scaled so that a long sum stays near one.
std::vector<BufferDescription> DescribeTestData(const Workload& workload);

}  // namespace tunesmith
