#pragma once

#include "compiler/ops/basic.h"
#include "compiler/ops/call.h"
#include "compiler/ops/shape_rules.h"

// Operators that others are made of. Each is defined in the file of its family.
namespace tunesmith::ops {

// As NumPy's. Transposing `b` here spares a copy of large weights.
ValueRef MatMul(GraphBuilder& graph, const ValueRef& a, const ValueRef& b,
                bool transpose_b = false);

ValueRef Softmax(GraphBuilder& graph, const ValueRef& x, const AxisSet& axes,
                 bool logarithm = false);

// Over the root of the mean square plus `epsilon`. The first takes the mean away before that.
ValueRef Standardized(GraphBuilder& graph, const ValueRef& x, const AxisSet& axes, float epsilon);
ValueRef RmsNormalize(GraphBuilder& graph, const ValueRef& x, const AxisSet& axes, float epsilon);

// Those that a Softmax or Hardmax node works along.
AxisSet SoftmaxAxes(Call& call);

// The norm of an LpPool or GlobalLpPool node: a sum of terms, and its root.
struct LpNorm {
  explicit LpNorm(int64_t power) : p(power) {
    if (p < 1) Refuse("p is {}", p);
  }

  Expr Term(const Expr& x) const { return Pow(Abs(x), p); }
  Expr operator()(const Exprs& /*at*/, const Expr& sum) const {
    return Pow(sum, 1 / static_cast<double>(p));
  }

  int64_t p;
};

// These keep the axes, with a size of one.
ValueRef ReduceSum(GraphBuilder& graph, const ValueRef& x, const AxisSet& axes);
ValueRef ReduceMax(GraphBuilder& graph, const ValueRef& x, const AxisSet& axes);

ValueRef Concat(GraphBuilder& graph, Values parts, int axis);
// `pads` has the amounts before every axis, then those after.
ValueRef Pad(GraphBuilder& graph, const ValueRef& x, const Exprs& pads, const ValueRef& fill,
             const std::string& mode = "constant");

// Checks indices against the sizes of the axes that they are for, and returns them as int64 that
// count from the start. With several sizes, the last axis of `indices` goes through them.
ValueRef CheckedIndices(GraphBuilder& graph, const ValueRef& indices, const Exprs& sizes);
// These take indices that have been checked.
ValueRef Gather(GraphBuilder& graph, const ValueRef& x, int axis, const ValueRef& indices);
ValueRef GatherElements(GraphBuilder& graph, const ValueRef& x, int axis, const ValueRef& indices);

// The coordinates of the true elements, as [count, rank].
ValueRef FindTrue(GraphBuilder& graph, const ValueRef& mask);

}  // namespace tunesmith::ops
