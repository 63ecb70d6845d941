// Element-wise arithmetic and casts.

#include <cmath>
#include <numbers>

#include "compiler/ops/elementwise.h"
#include "compiler/ops/formulas.h"
#include "compiler/ops/narrow.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/routine.h"
#include "support/narrow.h"

namespace tunesmith {
namespace {

template <ValueRef (*kBuild)(GraphBuilder&, const ValueRef&, const ValueRef&)>
Values Arithmetic(Call& call) {
  const Values inputs = BinaryInputs(call);
  if (inputs[0]->dtype == DType::kBool) Refuse("it does not take bool");
  return {kBuild(call.graph, inputs[0], inputs[1])};
}

// The exact remainder of floats takes a loop, so a routine finds it.
ValueRef FloatRemainder(GraphBuilder& graph, const ValueRef& a, const ValueRef& b) {
  const Shape shape = ops::Broadcast(graph, a->shape, b->shape);
  const auto operand = [&](const ValueRef& x) {
    return ops::Expand(graph, ops::Convert(graph, x, DType::kF64), shape);
  };
  const ops::RoutineUse use = ops::CallRoutine(graph, {runtime::Routine::kRemainder,
                                                       "remainder",
                                                       {NewValue(DType::kF64, shape)},
                                                       {operand(a), operand(b)},
                                                       {Product(shape)}});
  return ops::Convert(graph, use.outputs[0], a->dtype);
}

Values Mod(Call& call) {
  const Values inputs = {call.Input(0), call.Input(1)};
  ExpectSameType(inputs);
  if (inputs[0]->dtype == DType::kBool) Refuse("it does not take bool");
  const bool truncates = call.Flag("fmod");
  if (!IsFloat(inputs[0]->dtype))
    return {ops::Invoke(call.graph, truncates ? "remainder" : "mod", inputs)};
  const ValueRef rest = FloatRemainder(call.graph, inputs[0], inputs[1]);
  if (truncates) return {rest};
  return {ops::Invoke(call.graph, "to_sign_of_divisor", {rest, inputs[1]})};
}

Values Extreme(Call& call, std::string_view name) {
  const Values inputs = call.AllInputs();
  ExpectSameType(inputs);
  ValueRef result = inputs[0];
  for (size_t index = 1; index < inputs.size(); ++index)
    result = ops::Invoke(call.graph, name, {result, inputs[index]});
  return {result};
}

Values Sum(Call& call) {
  const Values inputs = call.AllInputs();
  ValueRef sum = inputs[0];
  for (size_t index = 1; index < inputs.size(); ++index)
    sum = ops::Add(call.graph, sum, inputs[index]);
  return {sum};
}

Values Mean(Call& call) {
  const auto count = static_cast<double>(call.AllInputs().size());
  return {ops::Div(call.graph, Sum(call)[0], ops::Number(call.FloatInput(0)->dtype, count))};
}

// Squares and multiplies. An exponent past six bits overflows all but 0 and powers of -1.
Expr WholePower(const Expr& base, const Expr& n) {
  const Expr unit = And(LessEqual(IsSigned(base.dtype()) ? -1 : 0, base), LessEqual(base, 1));
  const Expr bits = Select(And(unit, Not(Equal(n, 0))), And(n, 1) + 2, n);
  Expr result = Cast(base.dtype(), 1);
  Expr square = base;
  for (int bit = 0; bit < 6; ++bit, square = square * square) {
    result = Select(Equal(And(ShiftRight(bits, bit), 1), 1), result * square, result);
  }
  return Select(Less(bits, 0), 0, result);
}

// An integer to a float64. A whole result is found in integers, since pow may land just below it,
// or lack the digits. The exponent is then m / 2^k, and the base a 2^k-th power, so k is under 6.
Expr RealPower(const Expr& base, const Expr& exponent) {
  const DType dtype = base.dtype();
  const auto is_whole = [](const Expr& x) { return And(Equal(Floor(x), x), Less(Abs(x), 0x1p53)); };
  Expr degree = Cast(DType::kF64, 32);
  for (int fewer = 16; fewer >= 1; fewer /= 2)
    degree = Select(is_whole(exponent * fewer), fewer, degree);
  const Expr real = Cast(DType::kF64, base);
  const Expr root = Select(Equal(degree, 1), base, Cast(dtype, Round(Pow(real, 1 / degree))));
  const Expr exact =
      And(is_whole(exponent * degree), Equal(WholePower(root, Cast(DType::kI64, degree)), base));
  // No float is a third, so a cube root may be short by that rounding, and must not be truncated.
  const Expr slack = Select(is_whole(exponent * degree), Cast(DType::kF64, 1), 1 + 0x1p-48);
  return Select(exact, WholePower(root, Cast(DType::kI64, exponent * degree)),
                Cast(dtype, Pow(real, exponent) * slack));
}

Expr Power(const Expr& base, const Expr& exponent) {
  const DType dtype = base.dtype();
  if (IsFloat(exponent.dtype())) {
    if (!IsFloat(dtype)) return RealPower(base, Cast(DType::kF64, exponent));
    // The power would magnify the rounding of an exponent that is wider than its base.
    const DType wide = exponent.dtype() == DType::kF64 ? DType::kF64 : dtype;
    return Cast(dtype, Pow(Cast(wide, base), Cast(wide, exponent)));
  }
  const Expr n = Cast(DType::kI64, exponent);
  if (!IsFloat(dtype)) return WholePower(base, n);
  // As a float, a large exponent would always be even. The reciprocal shows a zero's sign.
  const Expr magnitude = Pow(Abs(base), Cast(dtype, exponent));
  const Expr negative = Or(Less(base, 0), Less(1 / base, 0));
  return Select(And(negative, Equal(And(n, 1), 1)), -magnitude, magnitude);
}

Values PowerOf(Call& call) {
  const Values inputs = BinaryInputs(call);
  const std::optional<Tensor>& exponent = inputs[1]->constant;
  if (exponent && exponent->size() == 1 && RankOf(inputs[1]) <= RankOf(inputs[0])) {
    const double n = exponent->ToVector<double>()[0];
    if (n == 2 || n == 3) return OnNumbers(call, n == 2 ? "square" : "cube");
  }
  return {ops::Invoke(call.graph, "pow", inputs)};
}

ValueRef DefineCast(Invocation& op) {
  const DType dtype = op.Type("to");
  if (IsNarrow(dtype)) {
    Narrowing narrowing;
    if (FormatOf(dtype) != nullptr) narrowing.saturate = op.Flag("saturate");
    if (dtype == DType::kF8E8M0)
      narrowing.rounding = RoundingNamed(op.Choice("round", RoundingNames()));
    return op.Elementwise(1, 0, [&](const Exprs& x) { return ToNarrow(dtype, x[0], narrowing); });
  }
  return op.Elementwise(1, IsHalf(dtype) ? 1 : 0, [&](const Exprs& x) {
    return Cast(dtype, IsNarrow(x[0].dtype()) ? FromNarrow(x[0]) : x[0]);
  });
}

Values CastTo(Call& call, DType dtype) {
  const ValueRef x = call.StoredInput(0);
  const Narrowing narrowing{call.Flag("saturate", true),
                            RoundingNamed(call.Choice("round_mode", RoundingNames()))};
  return {IsNarrow(dtype) ? ops::ToNarrow(call.graph, x, dtype, narrowing)
                          : ops::Convert(call.graph, x, dtype)};
}

ValueRef DefineBitcast(Invocation& op) {
  const DType dtype = op.Type("to");
  return op.Elementwise(1, 0, [&](const Exprs& x) {
    if (IsNarrow(dtype) || IsNarrow(x[0].dtype())) return WithLowBitsOf(dtype, x[0]);
    return Bitcast(dtype, SizeOf(dtype) == 2 ? Unwidened(x[0]) : x[0]);
  });
}

Values BitCast(Call& call) {
  const ValueRef x = call.StoredInput(0);
  const DType dtype = OnnxType(call.Required<int64_t>("to"));
  if (BitsOf(dtype) != BitsOf(x->dtype))
    Refuse("{} and {} differ in size", Name(x->dtype), Name(dtype));
  const bool narrow = IsNarrow(dtype) || IsNarrow(x->dtype);
  if (!narrow && (dtype == DType::kBool || x->dtype == DType::kBool))
    return {ops::Convert(call.graph, x, dtype)};
  return {ops::Invoke(call.graph, "bitcast", {x}, {{"to", dtype}})};
}

Expr Negative(const Expr& x) { return -x; }
Expr Cube(const Expr& x) { return x * x * x; }
Expr Reciprocal(const Expr& x) { return 1 / x; }
Expr Larger(const Expr& a, const Expr& b) { return Combine(Reducer::kMax, a, b); }
Expr Smaller(const Expr& a, const Expr& b) { return Combine(Reducer::kMin, a, b); }
Expr Sign(const Expr& x) { return Select(Less(0, x), 1, Select(Less(x, 0), -1, x)); }

// 1 - erf(x), in forms that keep the digits of its tail. Keras writes its exact GELU with this.
Expr Erfc(const Expr& x) {
  const Expr a = Abs(x);
  if (x.dtype() == DType::kF64) {
    Expr fraction = a;  // Laplace's, which has converged from 2 on.
    for (int n = 50; n >= 1; --n) fraction = a + 0.5 * n / fraction;
    return Select(Less(x, 2), 1 - Erf(x), Exp(-(a * a)) * std::numbers::inv_sqrtpi / fraction);
  }
  // A least-squares fit of erfc(a) exp(a^2), within 2e-7 of it until the product underflows.
  constexpr double kFit[] = {-0.0624268051, 0.299650377, -0.515721426, 0.307651433, -0.044951021,
                             0.209599129,   0.241559416, 0.282561562,  0.282077152};
  const Expr t = 1 / Fma(a, 0.5, 1);
  Expr sum = kFit[0];
  for (const double coefficient : std::span(kFit).subspan(1)) sum = Fma(sum, t, coefficient);
  const Expr tail = sum * t * Exp(-(a * a));
  return Select(Less(x, 0), 2 - tail, tail);
}

ValueRef DefineNearest(Invocation& op) {
  const DType dtype = op.Type("to");
  const double end = std::ldexp(1, 8 * SizeOf(dtype) - (IsSigned(dtype) ? 1 : 0));
  return op.Elementwise(1, 0, [&](const Exprs& x) {
    return Cast(dtype, Clamp(Round(x[0]), IsSigned(dtype) ? -end : 0, end - 1));
  });
}

template <Op kOp, int kSmoothInputs>
ValueRef Plain(Invocation& op) {
  return op.Elementwise(2, kSmoothInputs, [](const Exprs& x) { return Elementwise(kOp, x); });
}

constexpr Primitive kPrimitives[] = {
    {"add", Plain<Op::kAdd, 2>},
    {"sub", Plain<Op::kSub, 2>},
    {"mul", Plain<Op::kMul, 2>},
    {"div", Plain<Op::kDiv, 1>},
    {"pow", OfTwo<Power>},
    {"square", Smooth<Square>},
    {"cube", Smooth<Cube>},
    {"remainder", Plain<Op::kRem, 0>},
    {"mod", OfTwo<FloorRemainder>},
    {"to_sign_of_divisor", OfTwo<ToSignOfDivisor>},
    {"max", OfTwo<Larger, 2>},
    {"min", OfTwo<Smaller, 2>},
    {"abs", Smooth<Abs>},
    {"neg", Smooth<Negative>},
    {"sign", Abrupt<Sign>},
    {"exp", Abrupt<Exp>},
    {"erf", Smooth<Erf>},
    {"erfc", Smooth<Erfc>},
    {"log", Abrupt<Log>},
    {"sqrt", Abrupt<Sqrt>},
    {"reciprocal", Abrupt<Reciprocal>},
    {"floor", Abrupt<Floor>},
    {"ceil", Abrupt<Ceil>},
    {"round", Abrupt<Round>},
    {"expm1", Abrupt<ExpMinusOne>},
    {"log1p", Abrupt<LogOnePlus>},
    {"cast", DefineCast},
    {"bitcast", DefineBitcast},
    {"nearest", DefineNearest},
};

constexpr Operator kOperators[] = {
    {"Add", Arithmetic<ops::Add>},
    {"Sub", Arithmetic<ops::Sub>},
    {"Mul", Arithmetic<ops::Mul>},
    {"Div", Arithmetic<ops::Div>},
    {"Pow", PowerOf},
    {"Mod", Mod},
    {"Sum", Sum},
    {"Mean", Mean},
    {"Max", [](Call& c) { return Extreme(c, "max"); }},
    {"Min", [](Call& c) { return Extreme(c, "min"); }},
    {"Abs", [](Call& c) { return OnNumbers(c, "abs"); }},
    {"Neg", [](Call& c) { return OnNumbers(c, "neg"); }},
    {"Sign", [](Call& c) { return OnNumbers(c, "sign"); }},
    {"Exp", [](Call& c) { return OnFloats(c, "exp"); }},
    {"Erf", [](Call& c) { return OnFloats(c, "erf"); }},
    {"Erfc", [](Call& c) { return OnFloats(c, "erfc"); }},
    {"Log", [](Call& c) { return OnFloats(c, "log"); }},
    {"Sqrt", [](Call& c) { return OnFloats(c, "sqrt"); }},
    {"Reciprocal", [](Call& c) { return OnFloats(c, "reciprocal"); }},
    {"Floor", [](Call& c) { return OnFloats(c, "floor"); }},
    {"Ceil", [](Call& c) { return OnFloats(c, "ceil"); }},
    {"Round", [](Call& c) { return OnFloats(c, "round"); }},
    {"Expm1", [](Call& c) { return OnFloats(c, "expm1"); }},
    {"Log1p", [](Call& c) { return OnFloats(c, "log1p"); }},
    {"BitCast", BitCast},
    {"Cast", [](Call& c) { return CastTo(c, OnnxType(c.Required<int64_t>("to"))); }},
    {"CastLike", [](Call& c) { return CastTo(c, c.StoredInput(1)->dtype); }},
};

}  // namespace

std::span<const Primitive> ArithmeticPrimitives() { return kPrimitives; }
std::span<const Operator> ArithmeticOperators() { return kOperators; }

}  // namespace tunesmith
