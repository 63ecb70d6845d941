#pragma once

#include "compiler/expr/expr.h"

// Functions of one element that several families use.
namespace tunesmith {

inline Expr Relu(const Expr& x) { return Max(x, 0); }
inline Expr Sigmoid(const Expr& x) { return 1 / (1 + Exp(-x)); }
inline Expr Ceil(const Expr& x) { return -Floor(-x); }
inline Expr WithSignOf(const Expr& x, const Expr& magnitude) {
  return Select(Less(x, 0), -magnitude, magnitude);
}

// exp(x) - 1 and log(1 + x), in forms that do not cancel near zero.
inline Expr ExpMinusOne(const Expr& x) { return Tanh(x * 0.5) * (Exp(x) + 1); }
inline Expr LogOnePlus(const Expr& x) {
  const Expr rounded = 1 + x;
  return Select(Equal(rounded, 1), x, Log(rounded) * Select(Less(x, 1), x / (rounded - 1), 1));
}

inline Expr Softplus(const Expr& x) { return Max(x, 0) + LogOnePlus(Exp(-Abs(x))); }
inline Expr Softsign(const Expr& x) { return x / (1 + Abs(x)); }
inline Expr LeakyRelu(const Expr& x, float alpha) { return Select(Less(x, 0), x * alpha, x); }
inline Expr ThresholdedRelu(const Expr& x, float alpha) { return Select(Less(alpha, x), x, 0); }
inline Expr Elu(const Expr& x, float alpha) {
  return Select(Less(x, 0), ExpMinusOne(x) * alpha, x);
}
inline Expr HardSigmoid(const Expr& x, float alpha, float beta) {
  return Clamp(Fma(x, alpha, beta), 0, 1);
}

// The weight of a sample at some distance, in linear and in cubic interpolation.
inline Expr LinearWeight(const Expr& distance) { return Max(1 - Abs(distance), 0); }
inline Expr CubicWeight(const Expr& distance, double a) {
  const Expr d = Abs(distance);
  return Select(LessEqual(d, 1), ((a + 2) * d - (a + 3)) * d * d + 1,
                Select(Less(d, 2), a * (((d - 5) * d + 8) * d - 4), 0));
}

// Turns a remainder that has the sign of its dividend.
inline Expr ToSignOfDivisor(const Expr& rest, const Expr& divisor) {
  return Select(And(Not(Equal(rest, 0)), Xor(Less(rest, 0), Less(divisor, 0))), rest + divisor,
                rest);
}
inline Expr FloorRemainder(const Expr& a, const Expr& b) { return ToSignOfDivisor(a % b, b); }

}  // namespace tunesmith
