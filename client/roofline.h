#pragma once

#include <algorithm>
#include <cstdint>

namespace tunesmith {

// What this machine can do at best, as measured.
struct Roofline {
  double flops_per_second = 0;  // In float32.
  double bytes_per_second = 0;

  double LeastSeconds(double flops, double bytes) const {
    return std::max(flops / flops_per_second, bytes / bytes_per_second);
  }
};

// Times a loop of multiply-adds, and a read of `footprint` bytes, which decides the cache that
// serves it. Both are generated as kernels are.
Roofline MeasureRoofline(int threads, int64_t footprint);

}  // namespace tunesmith
