#include "support/accuracy.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace tunesmith {
namespace {

template <typename T>
std::string Difference(const T* actual, const T* expected, int64_t index) {
  return fmt::format("element {} is {}, expected {}", index, +actual[index], +expected[index]);
}

template <typename T>
Comparison CompareFloats(const T* actual, const T* expected, int64_t count, double tolerance) {
  using Real = decltype(+T());
  Real scale = 0;
  Real error = 0;
  int64_t worst = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (std::isfinite(+actual[i]) && std::isfinite(+expected[i])) {
      scale = std::max(scale, std::abs(+expected[i]));
      if (const Real difference = std::abs(actual[i] - expected[i]); difference > error) {
        error = difference;
        worst = i;
      }
    } else if (actual[i] != expected[i] && !(std::isnan(+actual[i]) && std::isnan(+expected[i]))) {
      return {INFINITY, Difference(actual, expected, i)};
    }
  }
  Comparison comparison{.relative_error = scale > 0 ? error / scale : error};
  if (const double allowed = tolerance * scale + 1e-7; error > allowed) {
    comparison.mismatch = fmt::format("{}: off by {:.3g}, and {:.3g} is allowed",
                                      Difference(actual, expected, worst), error, allowed);
  }
  return comparison;
}

}  // namespace

double ModelTolerance(DType dtype) { return dtype == DType::kF32 ? 2e-4 : KernelTolerance(dtype); }

double KernelTolerance(DType dtype) {
  if (IsHalf(dtype)) return dtype == DType::kF16 ? 1e-2 : 5e-2;
  return dtype == DType::kF64 ? 1e-9 : 5e-5;
}

Comparison Compare(DType dtype, const void* actual, const void* expected, int64_t count,
                   double tolerance) {
  return WithStorageType(dtype, [&]<typename T>(T) -> Comparison {
    const auto* ours = static_cast<const T*>(actual);
    const auto* theirs = static_cast<const T*>(expected);
    if constexpr (kIsReal<T>) {
      return CompareFloats(ours, theirs, count, tolerance);
    } else {
      const int64_t first = std::mismatch(ours, ours + count, theirs).first - ours;
      if (first == count) return {};
      return {INFINITY, Difference(ours, theirs, first)};
    }
  });
}

Comparison Compare(const Tensor& actual, const Tensor& expected) {
  if (actual.dtype() != expected.dtype() || actual.dims() != expected.dims()) {
    return {INFINITY, fmt::format("it is {} {}, expected {} {}", Name(actual.dtype()),
                                  ToString(actual.dims()), Name(expected.dtype()),
                                  ToString(expected.dims()))};
  }
  return Compare(actual.dtype(), actual.data(), expected.data(), actual.size(),
                 ModelTolerance(actual.dtype()));
}

}  // namespace tunesmith
