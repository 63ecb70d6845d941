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

struct Comparison {
  double relative_error = 0;            // max|out - ref| / max|ref|
  std::optional<std::string> mismatch;  // Why the result is wrong, if it is.
};

Comparison Compare(DType dtype, const void* actual, const void* expected, int64_t count,
                   double tolerance);

// Compares types and shapes too, and holds the values to the model tolerance.
Comparison Compare(const Tensor& actual, const Tensor& expected);

}  // namespace tunesmith
