#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <optional>

#include "compiler/jobs.h"
#include "compiler/targets.h"
#include "measure/local_measurer.h"
#include "runtime/cuda/gpu.h"

namespace tunesmith {

// Runs on the first GPU, or on the stand-in.
class GpuTest : public testing::Test {
 protected:
  Job JobFor(const Workload& workload, const Program& program) const {
    Job job{.problem = BuildProblem(workload, target, 1),
            .candidate = BuildCandidate(program, target)};
    if (StandInCount("")) TryToLoad(job.candidate.kernel);
    return job;
  }

  static const runtime::GpuImage& ImageOf(const MachineCode& code) {
    return *reinterpret_cast<const runtime::GpuImage*>(code.bytes.data());
  }

  // What the stand-in has counted, or nothing on a real GPU.
  static std::optional<int64_t> StandInCount(const char* what) {
    void* count = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "standInCount");
    if (count == nullptr) return std::nullopt;
    return reinterpret_cast<long long (*)(const char*)>(count)(what);
  }

  const Target target = ResolveTarget("cuda");
  LocalMeasurer measurer{target};

 private:
  // The stand-in names an instruction that it lacks on stderr, which a measuring process discards.
  static void TryToLoad(const MachineCode& code) {
    runtime::Gpu gpu;
    if (!gpu.Open(0) || !gpu.Enter()) return;
    runtime::GpuKernel().Load(gpu, ImageOf(code));
  }
};

}  // namespace tunesmith
