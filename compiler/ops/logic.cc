// Comparisons, and logic on bools and on bits.

#include <cmath>

#include "compiler/ops/elementwise.h"
#include "compiler/ops/operators.h"

namespace tunesmith {
namespace {

// 16-bit floats are compared as such, or a result would differ from a stored copy of itself.
Values Binary(Call& call, const char* name, Expr (*formula)(const Expr&, const Expr&),
              bool swapped = false) {
  Values inputs = LinedUp(call, call.StoredInput(0), call.StoredInput(1));
  ExpectSameType(inputs);
  if (swapped) std::swap(inputs[0], inputs[1]);
  return {ops::Elementwise(call.graph, name, {}, inputs, 0,
                           [&](const Exprs& x) { return formula(x[0], x[1]); })};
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
  return {ops::Elementwise(call.graph, "is_inf", {{"negative", negative}, {"positive", positive}},
                           {call.StoredInput(0)}, 0, [&](const Exprs& x) {
                             return Or(And(Bool(negative), Equal(x[0], -HUGE_VAL)),
                                       And(Bool(positive), Equal(x[0], HUGE_VAL)));
                           })};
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
  return call.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT"
             ? Binary(OnBits(call), "shift_left", Shift<Op::kShiftLeft>)
             : Binary(OnBits(call), "shift_right", Shift<Op::kShiftRight>);
}

Expr Complement(const Expr& x) { return Xor(x, -1); }

constexpr Operator kOperators[] = {
    {"Equal", [](Call& c) { return Binary(c, "equal", Equal); }},
    {"Less", [](Call& c) { return Binary(c, "less", Less); }},
    {"LessOrEqual", [](Call& c) { return Binary(c, "less_equal", LessEqual); }},
    {"Greater", [](Call& c) { return Binary(c, "less", Less, true); }},
    {"GreaterOrEqual", [](Call& c) { return Binary(c, "less_equal", LessEqual, true); }},
    {"IsNaN", [](Call& c) { return Unary(c, c.FloatInput(0), "is_nan", true, IsNan); }},
    {"IsInf", IsInf},
    {"Where", Where},
    {"And", [](Call& c) { return Binary(OnBools(c), "and", And); }},
    {"Or", [](Call& c) { return Binary(OnBools(c), "or", Or); }},
    {"Xor", [](Call& c) { return Binary(OnBools(c), "xor", Xor); }},
    {"Not", [](Call& c) { return Unary(c, OnBools(c).Input(0), "not", false, Not); }},
    {"BitwiseAnd", [](Call& c) { return Binary(OnBits(c), "and", And); }},
    {"BitwiseOr", [](Call& c) { return Binary(OnBits(c), "or", Or); }},
    {"BitwiseXor", [](Call& c) { return Binary(OnBits(c), "xor", Xor); }},
    {"BitwiseNot", [](Call& c) { return Unary(c, OnBits(c).Input(0), "not", false, Complement); }},
    {"BitShift", BitShift},
};

}  // namespace

std::span<const Operator> LogicOperators() { return kOperators; }

}  // namespace tunesmith
