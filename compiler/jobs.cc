#include "compiler/jobs.h"

#include "compiler/cpu/codegen.h"
#include "compiler/workload/test_data.h"

namespace tunesmith {

Problem BuildProblem(const Workload& workload, const Target& target, uint64_t seed) {
  return {.buffers = DescribeTestData(workload),
          .reference = GenerateCode(LowerReference(workload, target.threads), target),
          .seed = seed,
          .flops = FlopsOf(workload)};
}

Candidate BuildCandidate(const Program& program, const Target& target) {
  Candidate candidate{GenerateCode(program.kernel, target)};
  for (const Packing& packing : program.packings) {
    candidate.packings.push_back(
        {packing.operand, packing.bytes, GenerateCode(packing.kernel, target)});
  }
  return candidate;
}

}  // namespace tunesmith
