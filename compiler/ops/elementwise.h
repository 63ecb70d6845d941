#pragma once

#include "compiler/ops/basic.h"
#include "compiler/ops/call.h"
#include "compiler/ops/shape_rules.h"

// What the element-wise families share.
namespace tunesmith {

// Before opset 7, the second input could be lined up with any axis of the first.
inline Values LinedUp(Call& call, const ValueRef& a, ValueRef b) {
  if (call.opset < 7) {
    const std::optional<int64_t> axis = call.Find<int64_t>("axis");
    if (call.Flag("broadcast") && axis) {
      const int trailing = RankOf(a) - NormalizeAxis(*axis, RankOf(a)) - RankOf(b);
      b = ops::Reshape(call.graph, b, Concatenate({b->shape, Shape(std::max(trailing, 0), 1)}));
    }
  }
  return {a, b};
}

inline Values BinaryInputs(Call& call) {
  const ValueRef a = call.Input(0);
  return LinedUp(call, a, call.Input(1));
}

// An operator that is one operation on its first input.
inline Values OnNumbers(Call& call, std::string_view name, OpAttributes attributes = {}) {
  return {ops::Invoke(call.graph, name, {call.Input(0)}, std::move(attributes))};
}

inline Values OnFloats(Call& call, std::string_view name, OpAttributes attributes = {}) {
  return {ops::Invoke(call.graph, name, {call.FloatInput(0)}, std::move(attributes))};
}

// Definitions that are a formula of one element. It is smooth if it does not magnify the rounding
// error of that. See kind::Compute.
template <Expr (*kFormula)(const Expr&)>
ValueRef Smooth(Invocation& op) {
  return op.Elementwise(1, 1, [](const Exprs& x) { return kFormula(x[0]); });
}

template <Expr (*kFormula)(const Expr&)>
ValueRef Abrupt(Invocation& op) {
  return op.Elementwise(1, 0, [](const Exprs& x) { return kFormula(x[0]); });
}

template <Expr (*kFormula)(const Expr&, const Expr&), int kSmoothInputs = 0>
ValueRef OfTwo(Invocation& op) {
  return op.Elementwise(2, kSmoothInputs, [](const Exprs& x) { return kFormula(x[0], x[1]); });
}

}  // namespace tunesmith
