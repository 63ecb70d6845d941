#include "compiler/jobs.h"

#include "compiler/backend.h"
#include "compiler/cpu/codegen.h"
#include "compiler/workload/test_data.h"

namespace tunesmith {

MachineCode GenerateKernel(const Kernel& kernel, const Target& target, std::string* listing) {
  return BackendOf(target).generate(kernel, target, listing);
}

Problem BuildProblem(const Workload& workload, const Target& target, uint64_t seed) {
  const int threads = BackendOf(target).host_threads(target);
  return {.buffers = DescribeTestData(workload),
          .reference = GenerateCode(LowerReference(workload, threads), target),
          .seed = seed,
          .flops = FlopsOf(workload),
          .may_use_tf32 = workload.numerics.may_use_tf32};
}

Candidate BuildCandidate(const Program& program, const Target& target) {
  return BuildCandidate(program, target,
                        [&](const Kernel& packing) { return GenerateCode(packing, target); });
}

Candidate BuildCandidate(const Program& program, const Target& target,
                         const std::function<MachineCode(const Kernel&)>& compile_packing) {
  Candidate candidate{GenerateKernel(program.kernel, target)};
  for (const Packing& packing : program.packings)
    candidate.packings.push_back({packing.operand, packing.bytes, compile_packing(packing.kernel)});
  return candidate;
}

}  // namespace tunesmith
