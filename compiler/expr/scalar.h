#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "support/dtype.h"

namespace tunesmith {

// One table in print.cc gives each of these its name.
enum class Op : uint8_t {
  kConstant,
  kVariable,
  // Element by element.
  kCast,
  kBitcast,
  kAdd,
  kSub,
  kMul,
  kDiv,  // Integers round towards zero, and x / 0 is 0.
  kRem,  // Of integers, with the sign of the dividend. x % 0 is 0.
  kMin,  // Min and Max return their first argument when either is NaN.
  kMax,
  kFma,
  kLess,
  kLessEqual,
  kEqual,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kSelect,  // Evaluates both sides.
  kAbs,
  kSqrt,
  kFloor,
  kRound,  // Halves go to the even neighbour.
  kExp,
  kLog,
  kTanh,
  kErf,
  kPow,
  // Memory.
  kRead,
  kLoad,
  // Vectors.
  kRamp,
  kBroadcast,
  kLanes,
  kRegroup,
  kDot,
  kMatrixDot,
};

constexpr bool IsElementwise(Op op) { return op >= Op::kCast && op <= Op::kPow; }

// One element. Its type, which is kept elsewhere, says whether the bits are an integer or a double.
struct Scalar {
  int64_t integer = 0;

  static Scalar Real(double value) { return {std::bit_cast<int64_t>(value)}; }
  double real() const { return std::bit_cast<double>(integer); }
};

// To and from the types that WithStorageType names.
template <typename Stored>
Scalar ToScalar(Stored element) {
  return kIsReal<Stored> ? Scalar::Real(static_cast<double>(element))
                         : Scalar{static_cast<int64_t>(element)};
}
template <typename Stored>
Stored FromScalar(Scalar value) {
  if constexpr (kIsReal<Stored>) {
    return static_cast<Stored>(value.real());
  } else {
    return static_cast<Stored>(value.integer);
  }
}

// The meaning of each element-wise operation. `operand` is the type of the first argument.
Scalar Apply(Op op, DType result, DType operand, Scalar a, Scalar b, Scalar c);

Scalar Convert(Scalar value, DType from, DType to);

}  // namespace tunesmith
