#include "compiler/cpu/math.h"

#include <cmath>
#include <functional>
#include <numbers>

namespace tunesmith {
namespace {

struct Format {
  DType bits;
  int mantissa_bits;
  int bias;
  double exp_underflow;  // exp is zero below this, and infinite well before the negation.
  int exp_terms;
  int log_terms;
};

Format FormatOf(const Expr& x) {
  return x.dtype() == DType::kF32 ? Format{DType::kI32, 23, 127, -104, 8, 5}
                                  : Format{DType::kI64, 52, 1023, -746, 14, 11};
}

// The sum of coefficient(n) * x^n for n below `terms`.
Expr Series(const Expr& x, int terms, const std::function<double(int)>& coefficient) {
  Expr sum = coefficient(terms - 1);
  for (int n = terms - 2; n >= 0; --n) sum = Fma(sum, x, coefficient(n));
  return sum;
}

Expr Polynomial(const Expr& x, const std::vector<double>& coefficients) {
  return Series(x, static_cast<int>(coefficients.size()), [&](int n) { return coefficients[n]; });
}

double Factorial(int n) { return std::tgamma(n + 1); }

Expr WithSignOf(const Expr& x, const Expr& magnitude) {
  return Select(Less(x, 0), -magnitude, magnitude);
}

// exp(x) = 2^n * exp(r), where x = n * ln 2 + r.
Expr ExpandExp(const Expr& argument) {
  const Format format = FormatOf(argument);
  // Arithmetic that underflows is slow on some processors, and masks send many values there.
  const Expr vanishes = Less(argument, format.exp_underflow);
  const Expr x = Min(Select(vanishes, 0, argument), -format.exp_underflow);

  // Adding this constant rounds to an integer, and leaves that integer in the low bits.
  const Expr shifter = Cast(x.dtype(), std::ldexp(1.5, format.mantissa_bits));
  const Expr shifted = Fma(x, std::numbers::log2e, shifter);
  const Expr n = shifted - shifter;
  // The first part has so few bits that its product with n is exact.
  constexpr double kLn2High = 355.0 / 512;
  constexpr double kLn2Low = -2.121944400546905827679e-4;
  const Expr r = Fma(n, -kLn2Low, Fma(n, -kLn2High, x));
  Expr result = Series(r, format.exp_terms, [](int k) { return 1 / Factorial(k); });

  // Two factors, because 2^n itself can be out of range when the result is not.
  const Expr exponent = Bitcast(format.bits, shifted) - Bitcast(format.bits, shifter);
  const Expr half = ShiftRight(exponent, 1);
  for (const Expr& part : {half, exponent - half}) {
    result = result * Bitcast(x.dtype(), ShiftLeft(part + format.bias, format.mantissa_bits));
  }
  return Select(vanishes, 0, result);
}

// log(x) = n * ln 2 + 2 * atanh((m - 1) / (m + 1)), where x = 2^n * m and m is near one.
Expr ExpandLog(const Expr& x) {
  const Format format = FormatOf(x);
  const Expr subnormal = Less(x, std::ldexp(1, 1 - format.bias));
  const Expr bits =
      Bitcast(format.bits, Select(subnormal, x * std::ldexp(1, format.mantissa_bits), x));
  const Expr root_half = Bitcast(format.bits, Cast(x.dtype(), std::sqrt(0.5)));
  const Expr exponent = ShiftRight(bits - root_half, format.mantissa_bits);
  const Expr m = Bitcast(x.dtype(), bits - ShiftLeft(exponent, format.mantissa_bits));
  const Expr n =
      Cast(x.dtype(), exponent - Select(subnormal, Cast(format.bits, format.mantissa_bits), 0));

  const Expr s = (m - 1) / (m + 1);
  const Expr series = Series(s * s, format.log_terms, [](int k) { return 2.0 / (2 * k + 1); });
  const Expr finite = Select(Less(x, HUGE_VAL), Fma(n, std::numbers::ln2, s * series), x);
  return Select(Less(x, 0), std::nan(""), Select(Equal(x, 0), -HUGE_VAL, finite));
}

Expr ExpandTanh(const Expr& x) {
  // Near zero the quotient cancels, and the Taylor series takes over.
  const Expr near_zero =
      x * Polynomial(x * x, {1, -1.0 / 3, 2.0 / 15, -17.0 / 315, 62.0 / 2835, -1382.0 / 155925});
  const Expr decay = Exp(Min(Abs(x), 20) * -2);
  return Select(Less(Abs(x), 0.125), near_zero, WithSignOf(x, (1 - decay) / (1 + decay)));
}

Expr ExpandErf(const Expr& x) {
  constexpr double kScale = 2 * std::numbers::inv_sqrtpi;
  const Expr a = Min(Abs(x), 6);
  if (x.dtype() == DType::kF64) {
    // A series of positive terms: 2^n a^(2n + 1) / (2n + 1)!!, times exp(-a^2).
    Expr sum = 1.0;
    for (int n = 110; n >= 1; --n) sum = Fma(sum, a * a * (2.0 / (2 * n + 1)), 1);
    return WithSignOf(x, Min(a * kScale * sum * Exp(-(a * a)), 1));
  }
  const Expr near_zero = x * Series(x * x, 6, [](int n) {
                           return (n % 2 == 0 ? kScale : -kScale) / (Factorial(n) * (2 * n + 1));
                         });
  // Hastings's approximation, within 1.5e-7.
  const Expr t = 1 / Fma(a, 0.3275911, 1);
  const Expr tail =
      t * Polynomial(t, {0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429});
  return Select(Less(a, 0.5), near_zero, WithSignOf(x, 1 - tail * Exp(-(a * a))));
}

Expr ExpandPow(const Expr& base, const Expr& exponent) {
  // In float64, because the product magnifies the logarithm's error.
  const Expr logarithm = Log(Cast(DType::kF64, Abs(base)));
  const Expr scaled = Select(Equal(logarithm, 0), 0, Cast(DType::kF64, exponent) * logarithm);
  const Expr magnitude = Cast(base.dtype(), Exp(scaled));
  const auto whole = [](const Expr& e) { return Equal(Floor(e), e); };
  const Expr odd = And(whole(exponent), Not(whole(exponent * 0.5)));
  const Expr sign_bit = Less(Bitcast(FormatOf(base).bits, base), 0);
  const Expr complex = And(And(Less(base, 0), Less(-HUGE_VAL, base)), Not(whole(exponent)));
  const Expr power =
      Select(complex, std::nan(""), Select(And(odd, sign_bit), -magnitude, magnitude));
  return Select(Equal(exponent, 0), 1, power);
}

}  // namespace

Expr ExpandMathCall(const Expr& call) {
  switch (call.op()) {
    case Op::kExp: return ExpandExp(call.arg(0));
    case Op::kLog: return ExpandLog(call.arg(0));
    case Op::kTanh: return ExpandTanh(call.arg(0));
    case Op::kErf: return ExpandErf(call.arg(0));
    case Op::kPow: return ExpandPow(call.arg(0), call.arg(1));
    default: Bug("not a call of a mathematical function");
  }
}

}  // namespace tunesmith
