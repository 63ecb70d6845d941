#pragma once

#include "compiler/tiles/program.h"
#include "support/job.h"
#include "support/target.h"

namespace tunesmith {

// Hands a scheduled kernel to its target's back end. If `listing` is not null, it receives the text
// that was compiled.
MachineCode GenerateKernel(const Kernel& kernel, const Target& target,
                           std::string* listing = nullptr);

// The two compiled halves of a measurement job, for a workload of fixed size. The reference and the
// packings run on the host, whatever the target.
Problem BuildProblem(const Workload& workload, const Target& target, uint64_t seed);
Candidate BuildCandidate(const Program& program, const Target& target);

// For a caller that compiles the packings in its own way.
Candidate BuildCandidate(const Program& program, const Target& target,
                         const std::function<MachineCode(const Kernel&)>& compile_packing);

}  // namespace tunesmith
