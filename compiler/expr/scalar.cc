#include "compiler/expr/scalar.h"

#include <cmath>
#include <cstring>
#include <type_traits>

namespace tunesmith {
namespace {

// The nearest number of a float type, or the low bits of an integer.
Scalar Fitted(Scalar value, DType dtype) {
  return WithStorageType(dtype, [&]<typename T>(T) { return ToScalar(FromScalar<T>(value)); });
}

Scalar Rounded(double value, DType dtype) {
  return dtype == DType::kF32 ? ToScalar(static_cast<float>(value))
                              : Fitted(Scalar::Real(value), dtype);
}

Scalar Wrapped(uint64_t value, DType dtype) {
  return Fitted({static_cast<int64_t>(dtype == DType::kBool ? value & 1 : value)}, dtype);
}

int64_t Saturated(double value) {
  if (std::isnan(value)) return 0;
  if (value >= 0x1p63) return INT64_MAX;
  return value <= -0x1p63 ? INT64_MIN : static_cast<int64_t>(value);
}

Scalar ApplyToReals(Op op, DType dtype, double a, double b, double c) {
  switch (op) {
    case Op::kAdd: return Rounded(a + b, dtype);
    case Op::kSub: return Rounded(a - b, dtype);
    case Op::kMul: return Rounded(a * b, dtype);
    case Op::kDiv: return Rounded(a / b, dtype);
    case Op::kMin: return Scalar::Real(b < a ? b : a);
    case Op::kMax: return Scalar::Real(a < b ? b : a);
    case Op::kFma: return Rounded(std::fma(a, b, c), dtype);
    case Op::kLess: return {a < b};
    case Op::kLessEqual: return {a <= b};
    case Op::kEqual: return {a == b};
    case Op::kAbs: return Scalar::Real(std::abs(a));
    case Op::kSqrt: return Rounded(std::sqrt(a), dtype);
    case Op::kFloor: return Scalar::Real(std::floor(a));
    case Op::kRound: return Scalar::Real(std::nearbyint(a));
    case Op::kExp: return Rounded(std::exp(a), dtype);
    case Op::kLog: return Rounded(std::log(a), dtype);
    case Op::kTanh: return Rounded(std::tanh(a), dtype);
    case Op::kErf: return Rounded(std::erf(a), dtype);
    case Op::kPow: return Rounded(std::pow(a, b), dtype);
    default: Bug("an integer operation on floats");
  }
}

// Sums and products go through uint64_t, where overflow wraps.
template <typename T>
uint64_t ApplyToIntegers(Op op, T a, T b, T c) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool by_minus_one = std::is_signed_v<T> && b == static_cast<T>(-1);
  switch (op) {
    case Op::kAdd: return x + y;
    case Op::kSub: return x - y;
    case Op::kMul: return x * y;
    case Op::kDiv: return b == 0 ? 0 : (by_minus_one ? -x : a / b);
    case Op::kRem: return b == 0 || by_minus_one ? 0 : a % b;
    case Op::kMin: return b < a ? b : a;
    case Op::kMax: return a < b ? b : a;
    case Op::kFma: return x * y + c;
    case Op::kLess: return a < b;
    case Op::kLessEqual: return a <= b;
    case Op::kEqual: return a == b;
    case Op::kAnd: return x & y;
    case Op::kOr: return x | y;
    case Op::kXor: return x ^ y;
    case Op::kShiftLeft: return x << (y % 64);
    case Op::kShiftRight: return a >> (y % 64);
    case Op::kAbs: return std::is_signed_v<T> && static_cast<int64_t>(a) < 0 ? -x : x;
    default: Bug("a float operation on integers");
  }
}

Scalar Reinterpret(Scalar value, DType from, DType to) {
  char bytes[sizeof(Scalar)];
  WithStorageType(from, [&]<typename T>(T element) {
    element = FromScalar<T>(value);
    std::memcpy(bytes, &element, sizeof(T));
  });
  return WithStorageType(to, [&]<typename T>(T element) {
    std::memcpy(static_cast<void*>(&element), bytes, sizeof(T));
    return ToScalar(element);
  });
}

}  // namespace

Scalar Convert(Scalar value, DType from, DType to) {
  if (IsFloat(from)) {
    const double real = value.real();
    if (IsFloat(to)) return Rounded(real, to);
    if (to == DType::kBool) return {real != 0};
    if (to == DType::kU64 && real >= 0) {
      return Wrapped(real >= 0x1p64 ? UINT64_MAX : static_cast<uint64_t>(real), to);
    }
    return to == DType::kU64 ? Scalar{} : Wrapped(Saturated(real), to);
  }
  if (to == DType::kBool) return {value.integer != 0};
  if (!IsFloat(to)) return Wrapped(value.integer, to);
  const auto to_real = [&](auto integer) {
    return Rounded(to == DType::kF64 ? static_cast<double>(integer) : static_cast<float>(integer),
                   to);
  };
  return from == DType::kU64 ? to_real(static_cast<uint64_t>(value.integer))
                             : to_real(value.integer);
}

Scalar Apply(Op op, DType result, DType operand, Scalar a, Scalar b, Scalar c) {
  if (op == Op::kSelect) return a.integer != 0 ? b : c;
  if (op == Op::kCast) return Convert(a, operand, result);
  if (op == Op::kBitcast) return Reinterpret(a, operand, result);
  if (operand == DType::kF32 || operand == DType::kF64) {
    return ApplyToReals(op, result, a.real(), b.real(), c.real());
  }
  const uint64_t value = operand == DType::kU64
                             ? ApplyToIntegers<uint64_t>(op, a.integer, b.integer, c.integer)
                             : ApplyToIntegers<int64_t>(op, a.integer, b.integer, c.integer);
  return result == DType::kI64 ? Scalar{static_cast<int64_t>(value)} : Wrapped(value, result);
}

}  // namespace tunesmith
