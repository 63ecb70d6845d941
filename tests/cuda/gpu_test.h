#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <optional>

#include "compiler/jobs.h"
#include "compiler/targets.h"
#include "measure/local_measurer.h"

namespace tunesmith {

// Runs on the first GPU, or on the stand-in.
class GpuTest : public testing::Test {
 protected:
  Job JobFor(const Workload& workload, const Program& program) const {
    return {.problem = BuildProblem(workload, target, 1),
            .candidate = BuildCandidate(program, target)};
  }

  // What the stand-in has counted, or nothing on a real GPU.
  static std::optional<int64_t> StandInCount(const char* what) {
    void* count = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "standInCount");
    if (count == nullptr) return std::nullopt;
    return reinterpret_cast<long long (*)(const char*)>(count)(what);
  }

  const Target target = ResolveTarget("cuda");
  LocalMeasurer measurer{target};
};

}  // namespace tunesmith
