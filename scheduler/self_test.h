#pragma once

#include <string>

#include "support/target.h"

namespace tunesmith {

// A product of two square matrices.
struct SelfTest {
  static constexpr int64_t kSize = 384;

  std::string device;
  double flops = 0;
  double seconds = 0;
};

// Takes one kernel through all that a model's go through on this machine: it is built, checked,
// timed, linked and loaded. Fails if any of that does.
SelfTest RunSelfTest(const Target& target);

}  // namespace tunesmith
