// Circular and hyperbolic functions, as arithmetic in float64.

#include <cmath>
#include <numbers>

#include "compiler/ops/elementwise.h"
#include "compiler/ops/formulas.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

using std::numbers::pi;

// The binary digits of 1 / (2 pi), 24 at a time.
constexpr int32_t kInverseTurn[] = {
    0x28be60, 0xdb9391, 0x054a7f, 0x09d5f4, 0x7d4d37, 0x7036d8, 0xa5664f, 0x10e410, 0x7f9458,
    0xeaf7ae, 0xf1586d, 0xc91b8e, 0x909374, 0xb80192, 0x4bba82, 0x746487, 0x3f877a, 0xc72c4a,
    0x69cfba, 0x208d7d, 0x4baed1, 0x213a67, 0x1c09ad, 0x17df90, 0x4e6475, 0x8e60d4, 0xce7d27,
    0x2117e2, 0xef7e4a, 0x0ec7fe, 0x25fff7, 0x816603, 0xfbcbc4, 0x62d682, 0x9b47db, 0x4d9fb3,
    0xc9f2c2, 0x6dd3d1, 0x8fd9a7, 0x97fa8b, 0x5d49ee, 0xb1faf9, 0x7c5ecf, 0x41ce7d, 0xe294a4};

Expr Wide(const Expr& x) { return Cast(DType::kF64, x); }
Expr OffWhole(const Expr& x) { return x - Round(x); }

// The angle in turns, from -1/2 to 1/2. Every product here is exact, so even the largest angle
// loses nothing when its whole turns are dropped.
Expr Turns(const Expr& angle) {
  const bool single = angle.dtype() == DType::kF32;
  const Expr head =
      single ? Wide(angle)
             : Bitcast(DType::kF64, And(Bitcast(DType::kI64, angle), -(int64_t{1} << 27)));
  Expr turns = Cast(DType::kF64, 0);
  for (const Expr& part : single ? Exprs{head} : Exprs{angle - head, head}) {
    for (int index = single ? 7 : std::size(kInverseTurn) - 1; index >= 0; --index) {
      // The last digits are too small for a float64, so the angle takes some of their scale.
      const int lent = index < 24 ? 0 : 512;
      const Expr scaled = lent == 0 ? part : part * std::ldexp(1, -lent);
      turns = turns + OffWhole(scaled * std::ldexp(kInverseTurn[index], lent - 24 * (index + 1)));
    }
  }
  return OffWhole(turns);
}

// x - x^3 * factor(1) + x^5 * factor(2) and so on.
Expr OddSeries(const Expr& x, int terms, double (*factor)(int)) {
  const Expr minus_square = -(x * x);
  Expr sum = factor(terms - 1);
  for (int n = terms - 2; n >= 0; --n) sum = Fma(sum, minus_square, factor(n));
  return x * sum;
}

Expr SineOfTurns(const Expr& turns, DType precision) {
  const Expr folded = WithSignOf(turns, Min(Abs(turns), 0.5 - Abs(turns)));
  return OddSeries(folded * (2 * pi), precision == DType::kF32 ? 7 : 11,
                   [](int n) { return 1 / std::tgamma(2 * n + 2); });
}

Expr Sin(const Expr& x) { return Cast(x.dtype(), SineOfTurns(Turns(x), x.dtype())); }
Expr Cos(const Expr& x) { return Cast(x.dtype(), SineOfTurns(0.25 - Abs(Turns(x)), x.dtype())); }
Expr Tan(const Expr& x) { return Sin(x) / Cos(x); }

Expr WideArcTangent(const Expr& x, DType precision) {
  const Expr steep = Less(1, Abs(x));
  Expr slope = Select(steep, 1 / Abs(x), Abs(x));
  // Halving the angle twice leaves a slope under 0.2, where the series is short.
  for (int halving = 0; halving < 2; ++halving) slope = slope / (1 + Sqrt(Fma(slope, slope, 1)));
  const Expr angle = 4 * OddSeries(slope, precision == DType::kF32 ? 6 : 12,
                                   [](int n) { return 1.0 / (2 * n + 1); });
  return WithSignOf(x, Select(steep, pi / 2 - angle, angle));
}

Expr Atan(const Expr& x) { return Cast(x.dtype(), WideArcTangent(Wide(x), x.dtype())); }
Expr Asin(const Expr& x) { return Atan(x / Sqrt((1 - x) * (1 + x))); }
Expr Acos(const Expr& x) { return 2 * Atan(Sqrt((1 - x) / (1 + x))); }

// exp(x) / 2 can be finite where exp(x) is not.
Expr HalfExp(const Expr& x) { return Exp(x * 0.5) * 0.5 * Exp(x * 0.5); }
Expr Cosh(const Expr& x) { return HalfExp(x) + HalfExp(-x); }
Expr Sinh(const Expr& x) { return Tanh(x) * Cosh(x); }

// Past this, x * x could overflow, and the one beside it no longer counts.
Expr OrLogOfTwice(const Expr& x, const Expr& moderate) {
  return Select(Less(1e9, x), Log(x) + std::numbers::ln2, moderate);
}

Expr Asinh(const Expr& x) {
  const Expr a = Abs(x);
  return WithSignOf(x, OrLogOfTwice(a, LogOnePlus(a + a * a / (1 + Sqrt(Fma(a, a, 1))))));
}
Expr Acosh(const Expr& x) {
  return OrLogOfTwice(x, LogOnePlus((x - 1) + Sqrt(x - 1) * Sqrt(x + 1)));
}
Expr Atanh(const Expr& x) { return WithSignOf(x, 0.5 * LogOnePlus(2 * Abs(x) / (1 - Abs(x)))); }

constexpr Primitive kPrimitives[] = {
    {"sin", Abrupt<Sin>},     {"cos", Abrupt<Cos>},     {"tan", Abrupt<Tan>},
    {"asin", Abrupt<Asin>},   {"acos", Abrupt<Acos>},   {"atan", Abrupt<Atan>},
    {"sinh", Abrupt<Sinh>},   {"cosh", Abrupt<Cosh>},   {"asinh", Abrupt<Asinh>},
    {"acosh", Abrupt<Acosh>}, {"atanh", Abrupt<Atanh>},
};

constexpr Operator kOperators[] = {
    {"Sin", [](Call& c) { return OnFloats(c, "sin"); }},
    {"Cos", [](Call& c) { return OnFloats(c, "cos"); }},
    {"Tan", [](Call& c) { return OnFloats(c, "tan"); }},
    {"Asin", [](Call& c) { return OnFloats(c, "asin"); }},
    {"Acos", [](Call& c) { return OnFloats(c, "acos"); }},
    {"Atan", [](Call& c) { return OnFloats(c, "atan"); }},
    {"Sinh", [](Call& c) { return OnFloats(c, "sinh"); }},
    {"Cosh", [](Call& c) { return OnFloats(c, "cosh"); }},
    {"Asinh", [](Call& c) { return OnFloats(c, "asinh"); }},
    {"Acosh", [](Call& c) { return OnFloats(c, "acosh"); }},
    {"Atanh", [](Call& c) { return OnFloats(c, "atanh"); }},
};

}  // namespace

std::span<const Primitive> TrigonometryPrimitives() { return kPrimitives; }
std::span<const Operator> TrigonometryOperators() { return kOperators; }

}  // namespace tunesmith
