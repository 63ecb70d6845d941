#include "compiler/cpu/math.h"

#include <cmath>
#include <functional>
#include <numbers>

// The listed coefficients of float32 functions are minimax fits of the relative error.

namespace tunesmith {
namespace {

struct Format {
  DType bits;
  int mantissa_bits;
  int bias;
  double exp_underflow;  // exp is zero below this, and infinite well before the negation.

  int log_terms;
};

Format FormatOf(const Expr& x) {
  return x.dtype() == DType::kF32 ? Format{DType::kI32, 23, 127, -104, 5}
                                  : Format{DType::kI64, 52, 1023, -746, 11};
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

// An exponent in its place among the bits of a float. Its higher bits drop out.
Expr PowerOfTwo(const Expr& like, const Expr& biased_exponent) {
  return Bitcast(like.dtype(), ShiftLeft(biased_exponent, FormatOf(like).mantissa_bits));
}

// The integer n that is nearest to x / ln 2, as a float, and in the low bits of `bits` as n + bias.
struct Octave {
  Octave(const Expr& x, int bias) {
    const double shifter = std::ldexp(1.5, FormatOf(x).mantissa_bits) + bias;
    const Expr shifted = Fma(x, std::numbers::log2e, shifter);
    n = shifted - shifter;
    bits = Bitcast(FormatOf(x).bits, shifted);
  }

  Expr n;
  Expr bits;
};

// exp(x) = 2^n * exp(r), where x = n * ln 2 + r.
Expr ExpandExp(const Expr& argument) {
  const Format format = FormatOf(argument);
  // Arithmetic that underflows is slow on some processors, and masks send many values there.
  const Expr vanishes = Less(argument, format.exp_underflow);
  const Expr x = Min(Select(vanishes, 0, argument), -format.exp_underflow);
  const auto [n, exponent] = Octave(x, 2 * format.bias);
  // The first part has so few bits that its product with n is exact.
  constexpr double kLn2High = 355.0 / 512;
  constexpr double kLn2Low = -2.121944400546905827679e-4;
  const Expr r = Fma(n, -kLn2Low, Fma(n, -kLn2High, x));
  const Expr near_one = x.dtype() == DType::kF32
                            ? Polynomial(r, {1, 1, 0.49999994, 0.166664317, 0.0416680016,
                                             0.00837416388, 0.00138436444})
                            : Series(r, 14, [](int k) { return 1 / Factorial(k); });
  // Two factors, because 2^n itself can be out of range when the result is not.
  const Expr half = ShiftRight(exponent, 1);
  return Select(vanishes, 0, near_one * PowerOfTwo(x, half) * PowerOfTwo(x, exponent - half));
}

// 1 / (1 + exp(y)) in float32. Beside the 1, neither end of exp's range needs any care.
Expr ExpandLogistic(const Expr& y) {
  const Expr x = Clamp(y, -30, 89);
  const auto [n, exponent] = Octave(x, FormatOf(x).bias);
  const Expr near_one =
      Polynomial(Fma(n, -std::numbers::ln2, x),
                 {1, 0.999999702, 0.499991506, 0.166676372, 0.0418979786, 0.00829030667});
  return 1 / Fma(near_one, PowerOfTwo(x, exponent), 1);
}

bool IsLogistic(const Expr& quotient) {
  const Expr one = Constant(quotient.type(), 1);
  const Expr& divisor = quotient.arg(1);
  return quotient.dtype() == DType::kF32 && Same(quotient.arg(0), one) &&
         divisor.op() == Op::kAdd && Same(divisor.arg(0), one) && divisor.arg(1).op() == Op::kExp;
}

// An odd function of a float32 that is 1 from `limit` on, as x * P(x^2) / Q(x^2).
Expr SaturatingQuotient(const Expr& argument, double limit, const std::vector<double>& p,
                        const std::vector<double>& q) {
  const Expr x = Clamp(argument, -limit, limit);
  const Expr square = x * x;
  return Clamp(x * Polynomial(square, p) / Polynomial(square, q), -1, 1);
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
  if (x.dtype() == DType::kF32) {
    return SaturatingQuotient(x, 9.02,
                              {1, 0.133797184, 0.00349403452, 2.05834804e-5, 1.33190703e-8},
                              {1, 0.467130333, 0.0258710738, 0.000328309281, 7.76201887e-7});
  }
  // Near zero the quotient cancels, and the Taylor series takes over.
  const Expr near_zero =
      x * Polynomial(x * x, {1, -1.0 / 3, 2.0 / 15, -17.0 / 315, 62.0 / 2835, -1382.0 / 155925});
  const Expr decay = Exp(Min(Abs(x), 20) * -2);
  return Select(Less(Abs(x), 0.125), near_zero, WithSignOf(x, (1 - decay) / (1 + decay)));
}

Expr ExpandErf(const Expr& x) {
  if (x.dtype() == DType::kF32) {
    return SaturatingQuotient(
        x, 3.92,
        {1.12837911, 0.190406993, 0.0527487956, 0.00376564055, 0.000284883456, 2.05008587e-6},
        {1, 0.502076566, 0.11410933, 0.0149692632, 0.00116254156, 3.80917372e-5});
  }
  // A series of positive terms: 2^n a^(2n + 1) / (2n + 1)!!, times exp(-a^2).
  const Expr a = Min(Abs(x), 6);
  Expr sum = 1.0;
  for (int n = 110; n >= 1; --n) sum = Fma(sum, a * a * (2.0 / (2 * n + 1)), 1);
  return WithSignOf(x, Min(a * (2 * std::numbers::inv_sqrtpi) * sum * Exp(-(a * a)), 1));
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

Expr ExpandMath(const Expr& call) {
  switch (call.op()) {
    case Op::kDiv: return IsLogistic(call) ? ExpandLogistic(call.arg(1).arg(1).arg(0)) : Expr();
    case Op::kExp: return ExpandExp(call.arg(0));
    case Op::kLog: return ExpandLog(call.arg(0));
    case Op::kTanh: return ExpandTanh(call.arg(0));
    case Op::kErf: return ExpandErf(call.arg(0));
    case Op::kPow: return ExpandPow(call.arg(0), call.arg(1));
    default: return {};
  }
}

}  // namespace tunesmith
