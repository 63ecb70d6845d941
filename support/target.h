#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "support/isa.h"

namespace tunesmith {

// An NVIDIA architecture. The limits hold for all its GPUs, and the rest is of a typical one.
struct GpuModel {
  int sm = 0;                // The compute capability: 90 for 9.0.
  int max_threads = 0;       // Resident on one multiprocessor.
  int64_t shared_bytes = 0;  // The most for one block.
  int multiprocessors = 0;
  int lanes = 0;               // Of float32 FMAs, in one multiprocessor.
  double bytes_per_cycle = 0;  // Of its memory.
};

// What schedules need to know about the hardware. All but `threads` follows from the name.
struct Target {
  std::string name;  // Canonical: "cpu:znver3", "cuda:sm_90".
  Isa isa = Isa::kAvx2;
  CpuFeatures features = 0;
  int lanes = 8;  // Of float32, in one vector register.
  int registers = 16;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int threads = 1;
  std::optional<GpuModel> gpu;  // With one, the fields above describe its host.
};

std::string_view Name(Isa isa);

}  // namespace tunesmith
