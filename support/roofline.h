#pragma once

#include <algorithm>

namespace tunesmith {

// What a machine can do at best, as measured.
struct Roofline {
  double flops_per_second = 0;  // In float32.
  double bytes_per_second = 0;

  double LeastSeconds(double flops, double bytes) const {
    return std::max(flops / flops_per_second, bytes / bytes_per_second);
  }
};

}  // namespace tunesmith
