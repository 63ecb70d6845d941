#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/isa.h"

namespace tunesmith {

// What schedules need to know about the hardware. All but `threads` follows from the name.
struct Target {
  std::string name;  // Canonical: "cpu:znver3".
  Isa isa = Isa::kAvx2;
  int lanes = 8;  // Of float32, in one vector register.
  int registers = 16;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int threads = 1;
};

std::string_view Name(Isa isa);

}  // namespace tunesmith
