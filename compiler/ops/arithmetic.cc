// Element-wise arithmetic, comparisons, logic and casts.

#include "compiler/ops/basic.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shape_rules.h"

namespace tunesmith {
namespace {

using Binary = Expr (*)(const Expr&, const Expr&);

// Before opset 7, the second input could be lined up with any axis of the first.
Values BinaryInputs(Call& call) {
  const ValueRef a = call.Input(0);
  ValueRef b = call.Input(1);
  if (call.opset < 7) {
    const std::optional<int64_t> axis = call.Find<int64_t>("axis");
    if (call.Flag("broadcast") && axis) {
      const int trailing = RankOf(a) - NormalizeAxis(*axis, RankOf(a)) - RankOf(b);
      b = ops::Reshape(call.graph, b, Concatenate({b->shape, Shape(std::max(trailing, 0), 1)}));
    }
  }
  return {a, b};
}

template <ValueRef (*kBuild)(GraphBuilder&, const ValueRef&, const ValueRef&)>
Values Arithmetic(Call& call) {
  const Values inputs = BinaryInputs(call);
  if (inputs[0]->dtype == DType::kBool) Refuse("it does not take bool");
  return {kBuild(call.graph, inputs[0], inputs[1])};
}

Values Compare(Call& call, const char* name, Binary formula, bool swapped = false) {
  Values inputs = BinaryInputs(call);
  ExpectSameType(inputs);
  if (swapped) std::swap(inputs[0], inputs[1]);
  return {ops::Elementwise(call.graph, name, "", inputs, 0,
                           [&](const Exprs& x) { return formula(x[0], x[1]); })};
}

ValueRef BoolInput(const Call& call) {
  ValueRef x = call.Input(0);
  if (x->dtype != DType::kBool) Refuse("input 0 is {}, and must be bool", Name(x->dtype));
  return x;
}

Values Logic(Call& call, const char* name, Binary formula) {
  BoolInput(call);
  return Compare(call, name, formula);
}

Values Unary(Call& call, const ValueRef& x, const char* name, bool smooth,
             Expr (*formula)(const Expr&)) {
  return {ops::Elementwise(call.graph, name, "", {x}, smooth ? 1 : 0,
                           [&](const Exprs& elements) { return formula(elements[0]); })};
}

Values Abrupt(Call& call, const char* name, Expr (*formula)(const Expr&)) {
  return Unary(call, call.FloatInput(0), name, false, formula);
}

Values Extreme(Call& call, const char* name, Reducer reducer) {
  const Values inputs = call.AllInputs();
  ExpectSameType(inputs);
  ValueRef result = inputs[0];
  for (size_t index = 1; index < inputs.size(); ++index) {
    result = ops::Elementwise(call.graph, name, "", {result, inputs[index]}, 2,
                              [&](const Exprs& x) { return Combine(reducer, x[0], x[1]); });
  }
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

Values Power(Call& call) {
  const Values inputs = BinaryInputs(call);
  const DType dtype = inputs[0]->dtype;
  const std::optional<Tensor>& exponent = inputs[1]->constant;
  if (exponent && exponent->size() == 1 && RankOf(inputs[1]) <= RankOf(inputs[0])) {
    const double n = exponent->ToVector<double>()[0];
    if (n == 2) return Unary(call, inputs[0], "square", true, Square);
    if (n == 3)
      return Unary(call, inputs[0], "cube", true, [](const Expr& x) { return x * x * x; });
  }
  return {ops::Elementwise(call.graph, "pow", "", inputs, 0, [&](const Exprs& x) {
    if (IsFloat(dtype)) return Pow(x[0], Cast(dtype, x[1]));
    if (IsFloat(x[1].dtype())) {
      // A whole result must not be truncated from just below.
      return Cast(dtype, Pow(Cast(DType::kF64, x[0]), Cast(DType::kF64, x[1])) * (1 + 1e-14));
    }
    // Square and multiply. An exponent past six bits overflows all but 0 and powers of -1.
    const Expr n = Cast(DType::kI64, x[1]);
    const Expr unit = LessEqual(Abs(x[0]), 1);
    const Expr bits = Select(And(unit, Not(Equal(n, 0))), And(n, 1) + 2, n);
    Expr result = Cast(dtype, 1);
    Expr square = x[0];
    for (int bit = 0; bit < 6; ++bit, square = square * square) {
      result = Select(Equal(And(ShiftRight(bits, bit), 1), 1), result * square, result);
    }
    return Select(Less(bits, 0), 0, result);
  })};
}

Values Where(Call& call) {
  const Values inputs = {BoolInput(call), call.Input(1), call.Input(2)};
  ExpectSameType({inputs[1], inputs[2]});
  return {ops::Elementwise(call.graph, "where", "", inputs, 3,
                           [](const Exprs& x) { return Select(x[0], x[1], x[2]); })};
}

Values CastTo(Call& call, DType dtype) {
  // These concern only 8-bit floats.
  call.Ignore("saturate");
  call.Ignore("round_mode");
  return {ops::Convert(call.graph, call.Input(0), dtype)};
}

Expr Sign(const Expr& x) { return Select(Less(0, x), 1, Select(Less(x, 0), -1, x)); }

constexpr Operator kOperators[] = {
    {"Add", Arithmetic<ops::Add>},
    {"Sub", Arithmetic<ops::Sub>},
    {"Mul", Arithmetic<ops::Mul>},
    {"Div", Arithmetic<ops::Div>},
    {"Pow", Power},
    {"Sum", Sum},
    {"Mean", Mean},
    {"Max", [](Call& c) { return Extreme(c, "max", Reducer::kMax); }},
    {"Min", [](Call& c) { return Extreme(c, "min", Reducer::kMin); }},
    {"Abs", [](Call& c) { return Unary(c, c.Input(0), "abs", true, Abs); }},
    {"Neg", [](Call& c) { return Unary(c, c.Input(0), "neg", true, operator-); }},
    {"Sign", [](Call& c) { return Unary(c, c.Input(0), "sign", false, Sign); }},
    {"Exp", [](Call& c) { return Abrupt(c, "exp", Exp); }},
    {"Erf", [](Call& c) { return Unary(c, c.FloatInput(0), "erf", true, Erf); }},
    {"Log", [](Call& c) { return Abrupt(c, "log", Log); }},
    {"Sqrt", [](Call& c) { return Abrupt(c, "sqrt", Sqrt); }},
    {"Reciprocal",
     [](Call& c) { return Abrupt(c, "reciprocal", [](const Expr& x) { return 1 / x; }); }},
    {"Floor", [](Call& c) { return Abrupt(c, "floor", Floor); }},
    {"Ceil", [](Call& c) { return Abrupt(c, "ceil", [](const Expr& x) { return -Floor(-x); }); }},
    {"Round", [](Call& c) { return Abrupt(c, "round", Round); }},
    {"IsNaN", [](Call& c) { return Abrupt(c, "is_nan", IsNan); }},
    {"Equal", [](Call& c) { return Compare(c, "equal", Equal); }},
    {"Less", [](Call& c) { return Compare(c, "less", Less); }},
    {"LessOrEqual", [](Call& c) { return Compare(c, "less_equal", LessEqual); }},
    {"Greater", [](Call& c) { return Compare(c, "less", Less, true); }},
    {"GreaterOrEqual", [](Call& c) { return Compare(c, "less_equal", LessEqual, true); }},
    {"And", [](Call& c) { return Logic(c, "and", And); }},
    {"Or", [](Call& c) { return Logic(c, "or", Or); }},
    {"Xor", [](Call& c) { return Logic(c, "xor", Xor); }},
    {"Not", [](Call& c) { return Unary(c, BoolInput(c), "not", false, Not); }},
    {"Where", Where},
    {"Cast", [](Call& c) { return CastTo(c, OnnxType(c.Required<int64_t>("to"))); }},
    {"CastLike", [](Call& c) { return CastTo(c, c.Input(1)->dtype); }},
};

}  // namespace

std::span<const Operator> ArithmeticOperators() { return kOperators; }

}  // namespace tunesmith
