#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tunesmith {

constexpr int64_t CeilDiv(int64_t count, int64_t size) { return (count + size - 1) / size; }

constexpr int64_t RoundUp(int64_t count, int64_t multiple) {
  return CeilDiv(count, multiple) * multiple;
}

inline int64_t Product(const std::vector<int64_t>& factors) {
  int64_t product = 1;
  for (const int64_t factor : factors) product *= factor;
  return product;
}

// The value below which `fraction` of the samples lie, interpolated. There must be a sample.
inline double Quantile(std::vector<double> samples, double fraction) {
  std::sort(samples.begin(), samples.end());
  const double position = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, samples.size() - 1);
  return samples[below] +
         (position - static_cast<double>(below)) * (samples[above] - samples[below]);
}

inline double Median(const std::vector<double>& samples) { return Quantile(samples, 0.5); }

}  // namespace tunesmith
