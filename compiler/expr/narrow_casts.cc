#include "compiler/expr/narrow_casts.h"

#include <cmath>

#include "support/narrow.h"

namespace tunesmith {
namespace {

using Specials = FloatFormat::Specials;

// Parts of a float32.
constexpr int kFractionBits = 23;
constexpr int kBias = 127;
constexpr int kLeastNormal = 1 << kFractionBits;
constexpr int kInfinity = 0x7f800000;
constexpr int kNan = 0x7fc00000;
constexpr int kLeastPower = kLeastNormal / 2;  // 2^-127, where float8e8m0 starts.

Expr Bits(const Expr& real) { return Bitcast(DType::kU32, real); }
Expr Real(const Expr& bits) { return Bitcast(DType::kF32, bits); }

// What turns the format's exponent into a float32's.
int Rebias(const FloatFormat& format) { return (kBias - format.bias) << kFractionBits; }

// The distance between its subnormal numbers.
double LeastStep(const FloatFormat& format) {
  return std::ldexp(1, 1 - format.bias - format.fraction_bits);
}

Expr Decode(const FloatFormat& format, const Expr& code) {
  if (format.specials == Specials::kExponentOnly)
    return Select(Equal(code, format.nan), kNan, Max(ShiftLeft(code, kFractionBits), kLeastPower));
  const Expr magnitude = And(code, format.sign() - 1);
  Expr bits = Select(Less(magnitude, 1 << format.fraction_bits),
                     Bits(Cast(DType::kF32, Cast(DType::kI32, magnitude)) * LeastStep(format)),
                     ShiftLeft(magnitude, kFractionBits - format.fraction_bits) + Rebias(format));
  if (format.specials == Specials::kNanForMinus0)
    bits = Select(Equal(code, format.nan), kNan, bits);
  if (format.largest + 1 < format.sign())
    bits = Select(Less(format.largest, magnitude), kNan, bits);
  if (format.specials == Specials::kInfinity)
    bits = Select(Equal(magnitude, format.largest + 1), kInfinity, bits);
  return Or(bits, ShiftLeft(And(code, format.sign()), 32 - BitsOf(format.dtype)));
}

// This and the next give the code for the bits of a positive float32, as if the format had no
// largest number.
Expr NearestCode(const FloatFormat& format, const Expr& magnitude) {
  // The float32 numbers from here on are one step apart, so a sum with it rounds to steps.
  const Expr anchor = Cast(DType::kF32, std::ldexp(LeastStep(format), kFractionBits));
  const int dropped = kFractionBits - format.fraction_bits;
  const Expr rebiased = magnitude - Rebias(format);
  const Expr under_half = ((1 << (dropped - 1)) - 1) + And(ShiftRight(rebiased, dropped), 1);
  return Select(Less(magnitude, Rebias(format) + kLeastNormal),
                Bits(Real(magnitude) + anchor) - Bits(anchor),
                ShiftRight(rebiased + under_half, dropped));
}

Expr PowerCode(const FloatFormat& format, const Expr& magnitude, Narrowing narrowing) {
  using enum Narrowing::Rounding;
  // The least power is subnormal. This makes the way from it to the next as long as the others.
  const Expr even = Select(Less(magnitude, kLeastNormal),
                           (Max(magnitude, kLeastPower) - kLeastPower) * 2, magnitude);
  const int carry = narrowing.rounding == kUp        ? kLeastNormal - 1
                    : narrowing.rounding == kNearest ? kLeastNormal / 2
                                                     : 0;
  const Expr code = ShiftRight(even + carry, kFractionBits);
  return narrowing.saturate ? code : Select(Less(magnitude, kLeastPower), format.nan, code);
}

Expr Encode(const FloatFormat& format, const Expr& bits, Narrowing narrowing) {
  const bool is_power = format.specials == Specials::kExponentOnly;
  const Expr magnitude = And(bits, 0x7fffffff);
  const Expr unbounded =
      is_power ? PowerCode(format, magnitude, narrowing) : NearestCode(format, magnitude);
  // In every format that has one, the code after the largest number is what overflow gives.
  const bool overflows = !narrowing.saturate && format.specials != Specials::kNone;
  Expr code = Select(Less(kInfinity, magnitude), format.nan,
                     Min(unbounded, format.largest + (overflows ? 1 : 0)));
  if (is_power) return code;
  const Expr with_sign = Or(code, And(ShiftRight(bits, 32 - BitsOf(format.dtype)), format.sign()));
  return format.specials == Specials::kNanForMinus0 ? Select(Equal(code, 0), code, with_sign)
                                                    : with_sign;
}

// As an int32.
Expr LowBits(DType dtype, const Expr& x) {
  const int levels = 1 << BitsOf(dtype);
  const Expr low = And(Cast(DType::kI32, x), levels - 1);
  return IsSigned(dtype) ? Xor(low, levels / 2) - levels / 2 : low;
}

}  // namespace

Expr FromNarrow(const Expr& x) {
  if (const FloatFormat* format = FormatOf(x.dtype()))
    return Real(Decode(*format, Cast(DType::kU32, x)));
  return Cast(ByteTypeOf(x.dtype()), LowBits(x.dtype(), x));
}

Expr ToNarrow(DType dtype, const Expr& x, Narrowing narrowing) {
  if (const FloatFormat* format = FormatOf(dtype))
    return Cast(dtype, Encode(*format, Bits(Cast(DType::kF32, x)), narrowing));
  // ONNX has these round, unlike the wider integers.
  return WithLowBitsOf(dtype, IsFloat(x.dtype()) ? Round(x) : x);
}

Expr WithLowBitsOf(DType dtype, const Expr& x) { return Cast(dtype, LowBits(dtype, x)); }

}  // namespace tunesmith
