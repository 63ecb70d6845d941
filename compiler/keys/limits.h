#pragma once

#include <string_view>

#include "compiler/workload/workload.h"
#include "support/key.h"

// How much a key with no model behind it may ask for. Each of these refuses, and names the limit.

namespace tunesmith {

void ExpectShortText(std::string_view text);
void ExpectFewBytes(double bytes);
void ExpectWithinLimits(const WorkloadKey& key);
void ExpectWithinLimits(const Workload& workload);

}  // namespace tunesmith
