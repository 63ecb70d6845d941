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

// A formula is smooth if it does not magnify the rounding error of its input. See kind::Compute.
inline Values Unary(Call& call, const ValueRef& x, const char* name, bool smooth,
                    Expr (*formula)(const Expr&)) {
  return {ops::Elementwise(call.graph, name, {}, {x}, smooth ? 1 : 0,
                           [&](const Exprs& elements) { return formula(elements[0]); })};
}

// One that is not smooth, on floats.
inline Values Abrupt(Call& call, const char* name, Expr (*formula)(const Expr&)) {
  return Unary(call, call.FloatInput(0), name, false, formula);
}

}  // namespace tunesmith
