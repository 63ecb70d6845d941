#pragma once

#include <cstdint>

#include "compiler/expr/expr.h"

// Casts from and to the types of support/narrow.h, spelt in plain arithmetic for every target.
namespace tunesmith {

// How a number becomes a narrow float.
struct Narrowing {
  enum class Rounding : uint8_t { kUp, kDown, kNearest };

  bool saturate = true;  // Or else what is too large becomes infinity, or NaN if there is none.
  Rounding rounding = Rounding::kUp;  // Of float8e8m0. The others round halves to even.
};

// A narrow float as a float32, or a narrow integer as an int8 or a uint8. Of a byte, only as many
// low bits count as the type has.
Expr FromNarrow(const Expr& x);

// An integer wraps around, as in any cast between integers.
Expr ToNarrow(DType dtype, const Expr& x, Narrowing narrowing);

// The element of a narrow type that has the low bits of the integer or the code `x`.
Expr WithLowBitsOf(DType dtype, const Expr& x);

}  // namespace tunesmith
