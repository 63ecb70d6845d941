// Comparisons, and logic on bools and on bits.

#include <cmath>

#include "compiler/ops/elementwise.h"
#include "compiler/ops/operators.h"

namespace tunesmith {
namespace {

// 16-bit floats are compared as such, or a result would differ from a stored copy of itself.
Values Binary(Call& call, std::string_view name, bool swapped = false) {
  Values inputs = LinedUp(call, call.StoredInput(0), call.StoredInput(1));
  ExpectSameType(inputs);
  if (swapped) std::swap(inputs[0], inputs[1]);
  return {ops::Invoke(call.graph, name, inputs)};
}

// These check the type of the first input.
Call& OnBools(Call& call) {
  const DType dtype = call.Input(0)->dtype;
  if (dtype != DType::kBool) Refuse("input 0 is {}, and must be bool", Name(dtype));
  return call;
}
Call& OnBits(Call& call) {
  ExpectIntegers(call.Input(0), "input 0");
  return call;
}

Values Where(Call& call) {
  call.typed_like = 1;
  return {ops::Where(call.graph, OnBools(call).Input(0), call.Input(1), call.Input(2))};
}

Values IsInf(Call& call) {
  const bool negative = call.Flag("detect_negative", true);
  const bool positive = call.Flag("detect_positive", true);
  call.FloatInput(0);  // Models ask this of 16-bit floats to learn whether those have overflowed.
  return {ops::Invoke(call.graph, "is_inf", {call.StoredInput(0)},
                      {{"negative", negative}, {"positive", positive}})};
}

// Past the width, every bit has been shifted out. The instructions would wrap the count instead.
template <Op kShift>
Expr Shift(const Expr& x, const Expr& count) {
  const int last = 8 * SizeOf(x.dtype()) - 1;
  const Expr inside = And(LessEqual(0, count), LessEqual(count, last));
  const Expr shifted = Elementwise(kShift, {x, Select(inside, count, last)});
  return kShift == Op::kShiftRight && IsSigned(x.dtype()) ? shifted : Select(inside, shifted, 0);
}

Values BitShift(Call& call) {
  call.Required<std::string>("direction");
  const bool left = call.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return Binary(OnBits(call), left ? "shift_left" : "shift_right");
}

Expr Complement(const Expr& x) { return x.dtype() == DType::kBool ? Not(x) : Xor(x, -1); }

ValueRef DefineIsInf(Invocation& op) {
  const bool negative = op.Bool("negative");
  const bool positive = op.Bool("positive");
  return op.Elementwise(1, 0, [&](const Exprs& x) {
    return Or(And(Bool(negative), Equal(x[0], -HUGE_VAL)),
              And(Bool(positive), Equal(x[0], HUGE_VAL)));
  });
}

ValueRef DefineWhere(Invocation& op) {
  return op.Elementwise(3, 3, [](const Exprs& x) { return Select(x[0], x[1], x[2]); });
}

constexpr Primitive kPrimitives[] = {
    {"equal", OfTwo<Equal>},
    {"less", OfTwo<Less>},
    {"less_equal", OfTwo<LessEqual>},
    {"is_nan", Smooth<IsNan>},
    {"is_inf", DefineIsInf},
    {"where", DefineWhere},
    {"and", OfTwo<And>},
    {"or", OfTwo<Or>},
    {"xor", OfTwo<Xor>},
    {"not", Abrupt<Complement>},
    {"shift_left", OfTwo<Shift<Op::kShiftLeft>>},
    {"shift_right", OfTwo<Shift<Op::kShiftRight>>},
};

constexpr Operator kOperators[] = {
    {"Equal", [](Call& c) { return Binary(c, "equal"); }},
    {"Less", [](Call& c) { return Binary(c, "less"); }},
    {"LessOrEqual", [](Call& c) { return Binary(c, "less_equal"); }},
    {"Greater", [](Call& c) { return Binary(c, "less", true); }},
    {"GreaterOrEqual", [](Call& c) { return Binary(c, "less_equal", true); }},
    {"IsNaN", [](Call& c) { return OnFloats(c, "is_nan"); }},
    {"IsInf", IsInf},
    {"Where", Where},
    {"And", [](Call& c) { return Binary(OnBools(c), "and"); }},
    {"Or", [](Call& c) { return Binary(OnBools(c), "or"); }},
    {"Xor", [](Call& c) { return Binary(OnBools(c), "xor"); }},
    {"Not", [](Call& c) { return OnNumbers(OnBools(c), "not"); }},
    {"BitwiseAnd", [](Call& c) { return Binary(OnBits(c), "and"); }},
    {"BitwiseOr", [](Call& c) { return Binary(OnBits(c), "or"); }},
    {"BitwiseXor", [](Call& c) { return Binary(OnBits(c), "xor"); }},
    {"BitwiseNot", [](Call& c) { return OnNumbers(OnBits(c), "not"); }},
    {"BitShift", BitShift},
};

}  // namespace

std::span<const Primitive> LogicPrimitives() { return kPrimitives; }
std::span<const Operator> LogicOperators() { return kOperators; }

}  // namespace tunesmith
