#pragma once

#include "runtime/cuda/stream.h"
#include "runtime/requirement.h"

namespace tunesmith::runtime {

// The checks that a GPU has been asked to make, and the host has not seen. Their reports gather in
// the GPU's memory, and come over together at the next wait. A method that returns false has set
// the last error.
class LateChecks {
 public:
  bool Add(const Driver& driver, GpuStream& stream, const Requirement& requirement,
           const void* report);

  // Waits for the stream, and fails as the first check that has failed.
  bool Settle(GpuStream& stream);

 private:
  // A loop that makes more than so many waits now and then.
  static constexpr int kCapacity = 256;
  using Report = int64_t[Requirement::kMostWords];

  static Report* ReportsIn(const GpuMemory& memory) {
    return reinterpret_cast<Report*>(memory.data());
  }

  GpuMemory on_device_;
  GpuMemory on_host_;
  Requirement requirements_[kCapacity];
  int64_t count_ = 0;
};

}  // namespace tunesmith::runtime
