#pragma once

#include "compiler/workload/workload.h"
#include "support/job.h"

namespace tunesmith {

// Gives small integers and the factors of integer sums their whole range, which a kernel that
// saturates cannot get right. Then sizes biases and scales to suit, so that results spread over
// their steps and no fault hides behind a clamp.
void FitToIntegers(const Workload& workload, std::vector<BufferDescription>& buffers);

}  // namespace tunesmith
