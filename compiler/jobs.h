#pragma once

#include "compiler/schedules/program.h"
#include "support/job.h"
#include "support/target.h"

namespace tunesmith {

// The two compiled halves of a measurement job, for a workload of fixed size.
Problem BuildProblem(const Workload& workload, const Target& target, uint64_t seed);
Candidate BuildCandidate(const Program& program, const Target& target);

}  // namespace tunesmith
