#pragma once

#include "client/tuning/options.h"

// What every kind of tuning says of its search.
namespace tunesmith {

// The trials, the platform, and each distinct workload with all its uses.
Json ResultFields(const TuningResult& result, const Target& target);

// Of the "workloads" of such results.
std::string WorkloadTable(const Json& workloads);

// "200 trials measured (1 failed), 300 in tune.db; stopped at the time limit"
std::string DescribeTrials(const TuningResult& result, int64_t failures,
                           const DatabaseOptions& database);

}  // namespace tunesmith
