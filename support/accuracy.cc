#include "support/accuracy.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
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

bool HoldsAmounts(DType dtype) {
  return IsFloat(dtype) || (SizeOf(dtype) <= 2 && dtype != DType::kBool && !IsNarrow(dtype));
}

// Over the RMS of `reference`, which for integers is taken around their mean. Infinite unless the
// two agree in what is not finite.
double RmsDistance(const Tensor& tensor, const Tensor& reference) {
  const std::vector<double> ours = tensor.ToVector<double>();
  const std::vector<double> theirs = reference.ToVector<double>();
  const double mean =
      IsFloat(reference.dtype()) || theirs.empty()
          ? 0
          : std::reduce(theirs.begin(), theirs.end()) / static_cast<double>(theirs.size());
  double differences = 0;
  double squares = 0;
  for (size_t i = 0; i < ours.size(); ++i) {
    if (std::isfinite(ours[i]) && std::isfinite(theirs[i])) {
      differences += (ours[i] - theirs[i]) * (ours[i] - theirs[i]);
      squares += (theirs[i] - mean) * (theirs[i] - mean);
    } else if (ours[i] != theirs[i] && !(std::isnan(ours[i]) && std::isnan(theirs[i]))) {
      return INFINITY;
    }
  }
  return differences == 0 ? 0 : std::sqrt(differences / squares);
}

Comparison Within(double distance, double allowed, std::string_view reference) {
  if (distance <= allowed) return {distance};
  return {distance, fmt::format("its RMS distance from {} is {:.3g}%, and {:.3g}% is allowed",
                                reference, 100 * distance, 100 * allowed)};
}

bool AreAlike(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.dims() == b.dims();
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
  if (!AreAlike(actual, expected)) {
    return {INFINITY, fmt::format("it is {} {}, expected {} {}", Name(actual.dtype()),
                                  ToString(actual.dims()), Name(expected.dtype()),
                                  ToString(expected.dims()))};
  }
  return Compare(actual.dtype(), actual.data(), expected.data(), actual.size(),
                 ModelTolerance(actual.dtype()));
}

Comparison CompareWithNoise(const Tensor& actual, const Tensor& expected, double noise) {
  Comparison strict = Compare(actual, expected);
  if (!strict.mismatch || noise == 0 || !AreAlike(actual, expected) ||
      !HoldsAmounts(actual.dtype()))
    return strict;
  const Comparison loose = Within(RmsDistance(actual, expected), noise, "the expected one");
  return loose.mismatch
             ? Comparison{loose.relative_error, *strict.mismatch + "; " + *loose.mismatch}
             : loose;
}

Comparison CompareWithOriginal(const Tensor& actual, const Tensor& expected,
                               const Tensor& original) {
  if (!AreAlike(actual, expected) || !IsFloat(actual.dtype()) || original.dims() != actual.dims())
    return Compare(actual, expected);
  const double theirs = RmsDistance(expected, original);
  if (!std::isfinite(theirs)) return Compare(actual, expected);
  return Within(RmsDistance(actual, original), 1.25 * theirs + 1e-3, "the original");
}

}  // namespace tunesmith
