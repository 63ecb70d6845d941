#include "measure/cpu_bench.h"

#include <algorithm>
#include <cstring>

#include "support/arithmetic.h"
#include "support/loaded_code.h"
#include "support/stopwatch.h"

namespace tunesmith {

CpuBench::CpuBench(int threads, const CacheSizes& caches) : caches_(pool_, threads, caches) {
  if (!pool_.Start(threads)) Fail(Status::kUnavailable, "cannot start {} threads", threads);
}

Measurement CpuBench::Measure(const Job& job) {
  const PackedOperands operands(job.candidate, *fixture_, pool_);
  if (std::optional<std::string> fault = FindFault(operands)) return {Outcome::kWrong, *fault};
  return Time(job, operands);
}

std::optional<std::string> CpuBench::FindFault(const PackedOperands& operands) {
  const MachineCode& code = operands.candidate().kernel;
  const GuardedBuffer output(fixture_->buffers[0].size());
  const GuardedBuffer scratch(code.scratch_bytes);
  std::vector<void*> arguments = operands.Addresses();
  arguments[0] = output.data();
  const LoadedCode kernel(code);
  kernel(pool_.Call(arguments.data(), nullptr, scratch.data()));
  if (output.Underrun() || scratch.Underrun()) return "it wrote before the start of a buffer";
  return fixture_->FindMismatch(output.data());
}

Measurement CpuBench::Time(const Job& job, const PackedOperands& candidate) {
  const PackedOperands& anchor =
      job.anchor ? fixture_->OperandsOfAnchor(*job.anchor, pool_) : candidate;
  // Activations and scratch move to an arena like a session's, with its alignment and page size.
  const std::vector<BufferDescription>& descriptions = job.problem.buffers;
  std::vector<int64_t> offsets = {0};
  for (size_t index = 0; index < descriptions.size(); ++index) {
    const int64_t bytes = descriptions[index].constant ? 0 : std::ssize(candidate[index]);
    offsets.push_back(offsets.back() + RoundUp(bytes, runtime::kAlignment));
  }
  const int64_t scratch_bytes =
      std::max(job.candidate.kernel.scratch_bytes, anchor.candidate().kernel.scratch_bytes);
  if (!arena_.Reserve(offsets.back() + scratch_bytes)) throw std::bad_alloc();
  std::memset(arena_.data() + offsets.back(), 0, scratch_bytes);
  std::vector<std::span<char>> activations;
  for (size_t index = 0; index < descriptions.size(); ++index) {
    if (descriptions[index].constant) continue;
    std::ranges::copy(candidate[index], arena_.data() + offsets[index]);
    activations.emplace_back(arena_.data() + offsets[index], candidate[index].size());
  }

  const auto run_once = [&](const LoadedCode& kernel, const PackedOperands& operands) {
    std::vector<void*> arguments = operands.Addresses();
    std::vector<std::string_view> weights;
    for (size_t index = 0; index < descriptions.size(); ++index) {
      if (descriptions[index].constant) {
        weights.push_back(operands[index]);
      } else {
        arguments[index] = arena_.data() + offsets[index];
      }
    }
    caches_.Establish(weights, activations, job.model_bytes);
    const Stopwatch watch;
    kernel(pool_.Call(arguments.data(), nullptr, arena_.data() + offsets.back()));
    return watch.Seconds();
  };
  const LoadedCode candidate_code(job.candidate.kernel);
  const LoadedCode anchor_code(anchor.candidate().kernel);
  return TimeAgainstAnchor(
      job, [&] { return run_once(candidate_code, candidate); },
      [&] { return run_once(anchor_code, anchor); });
}

}  // namespace tunesmith
