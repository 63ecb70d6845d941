#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "support/tensor.h"

namespace tunesmith {

// The accuracy rule: integers are equal, NaNs and infinities match, and over the finite values
// max|out - ref| <= tolerance * max|ref| + 1e-7.

double ModelTolerance(DType dtype);
double KernelTolerance(DType dtype);
// The least that a kernel gets whose products may round their factors to TF32.
constexpr double kTf32Tolerance = 2e-3;

struct Comparison {
  double relative_error = 0;            // max|out - ref| / max|ref|
  std::optional<std::string> mismatch;  // Why the result is wrong, if it is.
};

Comparison Compare(DType dtype, const void* actual, const void* expected, int64_t count,
                   double tolerance);

// Compares types and shapes too, and holds the values to the model tolerance.
Comparison Compare(const Tensor& actual, const Tensor& expected);

// In low precision one element that is rounded the other way moves all that follow from it, so two
// right results differ everywhere. These two rules judge by the RMS of the differences, which is
// what `relative_error` then holds, over that of the reference.

// Either right by the rule above, or within `noise` of `expected`. Integers that are no steps of a
// quantised tensor have to be equal.
Comparison CompareWithNoise(const Tensor& actual, const Tensor& expected, double noise);

// At most 1.25 times as far from the float32 `original` as `expected` is, plus 0.1%. Integers, and
// an output that the original gives another shape, are held to `expected` by the first rule.
Comparison CompareWithOriginal(const Tensor& actual, const Tensor& expected,
                               const Tensor& original);

}  // namespace tunesmith
