#include "compiler/expr/half_floats.h"

namespace tunesmith {
namespace {

Expr Bits(const Expr& real) { return Bitcast(DType::kU32, real); }
Expr Real(const Expr& bits) { return Bitcast(DType::kF32, bits); }

Expr FromFloat16(const Expr& bits) {
  const Expr shifted = ShiftLeft(And(bits, 0x7fff), 13);
  const Expr magnitude =
      Select(Less(shifted, 0x0f800000), Bits(Real(shifted) * 0x1p112), Or(shifted, 0x7f800000));
  return Or(magnitude, ShiftLeft(And(bits, 0x8000), 16));
}

// Drops the low `count` bits, and rounds a half to the even neighbour.
Expr RoundOff(const Expr& bits, int count) {
  return ShiftRight(bits + ((1 << (count - 1)) - 1) + And(ShiftRight(bits, count), 1), count);
}

Expr ToFloat16(const Expr& bits) {
  const Expr magnitude = And(bits, 0x7fffffff);
  const Expr subnormal = Bits(Real(magnitude) + 0.5) - 0x3f000000;
  const Expr finite =
      Select(Less(magnitude, 0x38800000), subnormal, RoundOff(magnitude - 0x38000000, 13));
  const Expr result = Select(Less(0x7f800000, magnitude), 0x7e00, Min(finite, 0x7c00));
  return Or(result, And(ShiftRight(bits, 16), 0x8000));
}

Expr ToBFloat16(const Expr& bits) {
  return Select(IsNan(Real(bits)), Or(ShiftRight(bits, 16), 0x40), RoundOff(bits, 16));
}

}  // namespace

Expr ExpandHalfCast(const Expr& cast) {
  const Expr& x = cast.arg(0);
  if (IsHalf(x.dtype())) {
    const Expr bits = Cast(DType::kU32, Bitcast(DType::kU16, x));
    return Real(x.dtype() == DType::kF16 ? FromFloat16(bits) : ShiftLeft(bits, 16));
  }
  const Expr bits = cast.dtype() == DType::kF16 ? ToFloat16(Bits(x)) : ToBFloat16(Bits(x));
  return Bitcast(cast.dtype(), Cast(DType::kU16, bits));
}

}  // namespace tunesmith
