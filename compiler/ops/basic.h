#pragma once

#include <functional>
#include <string>

#include "compiler/ops/primitive.h"

// The nodes that operators and passes build larger things from.
namespace tunesmith::ops {

// Applies `formula` to inputs that broadcast together. For `smooth_inputs`, see kind::Compute. The
// Primitive of that name has to come here too.
ValueRef Elementwise(GraphBuilder& graph, std::string name, OpAttributes attributes,
                     const Values& inputs, int smooth_inputs,
                     const std::function<Expr(const Exprs& elements)>& formula);

ValueRef Add(GraphBuilder& graph, const ValueRef& a, const ValueRef& b);
ValueRef Sub(GraphBuilder& graph, const ValueRef& a, const ValueRef& b);
ValueRef Mul(GraphBuilder& graph, const ValueRef& a, const ValueRef& b);
ValueRef Div(GraphBuilder& graph, const ValueRef& a, const ValueRef& b);
ValueRef Equal(GraphBuilder& graph, const ValueRef& a, const ValueRef& b);
ValueRef Less(GraphBuilder& graph, const ValueRef& a, const ValueRef& b);
ValueRef Where(GraphBuilder& graph, const ValueRef& condition, const ValueRef& yes,
               const ValueRef& no);
ValueRef Convert(GraphBuilder& graph, const ValueRef& x, DType dtype);

// 16-bit floats as float32, and anything else as it is. Stages go on reading the 16 bits.
ValueRef Widen(GraphBuilder& graph, const ValueRef& x);

// `x` as an operator's output of `dtype`. If that has 16 bits, later operators still read `x`.
ValueRef AsResult(GraphBuilder& graph, const ValueRef& x, DType dtype);

ValueRef Number(DType dtype, double value);
ValueRef Sizes(GraphBuilder& graph, const Exprs& sizes);     // As a vector of int64.
ValueRef Positions(GraphBuilder& graph, const Expr& count);  // 0, 1, 2 and so on.
ValueRef Zeros(GraphBuilder& graph, DType dtype, const Shape& shape);

ValueRef Reshape(GraphBuilder& graph, const ValueRef& x, const Shape& shape);

// A tensor whose element at some indices is that of `x` at `source` of them, which must be linear.
ValueRef View(GraphBuilder& graph, std::string name, OpAttributes attributes, const ValueRef& x,
              const Shape& shape, const std::function<Exprs(const Exprs& at)>& source);
ValueRef Transpose(GraphBuilder& graph, const ValueRef& x, const Dims& permutation);
ValueRef MoveAxis(GraphBuilder& graph, const ValueRef& x, int from, int to);
ValueRef Expand(GraphBuilder& graph, const ValueRef& x, const Shape& shape);
ValueRef Slice(GraphBuilder& graph, const ValueRef& x, const Exprs& starts, const Dims& steps,
               const Shape& shape);
// Each of these works along one axis, and takes positions that are in range.
ValueRef Part(GraphBuilder& graph, const ValueRef& x, int axis, const Expr& start,
              const Expr& size);
ValueRef Pick(GraphBuilder& graph, const ValueRef& x, int axis,
              const Expr& index);  // Drops the axis.
ValueRef Reverse(GraphBuilder& graph, const ValueRef& x, int axis);
ValueRef InsertAxis(GraphBuilder& graph, const ValueRef& x, int axis);
// These check that the sizes add up to the axis, and that `x` has one element.
Values Split(GraphBuilder& graph, const ValueRef& x, int axis, const Exprs& sizes);
ValueRef AsScalar(GraphBuilder& graph, const ValueRef& x, std::string_view what);

// The shape that two broadcast to.
Shape Broadcast(GraphBuilder& graph, const Shape& a, const Shape& b);
// Expands the axes of `x` of which only a run can tell whether they have one element or as many as
// those of `shape`. What is left to broadcast is then known.
ValueRef Stretch(GraphBuilder& graph, const ValueRef& x, const Shape& shape);
// The same, after checking that `x`, which messages call `what`, broadcasts to `shape`.
ValueRef BroadcastTo(GraphBuilder& graph, const ValueRef& x, const Shape& shape,
                     std::string_view what);

// Checks that `x` has `shape`, and returns it with its dimensions written that way.
ValueRef Conform(GraphBuilder& graph, const ValueRef& x, const Shape& shape, std::string_view what);

// A vector of `x`'s channels, shaped to broadcast along axis 1 of `x`.
ValueRef PerChannel(GraphBuilder& graph, const ValueRef& vector, const ValueRef& x,
                    std::string_view what);

// Checks that every element of a bool tensor is true.
void RequireAll(GraphBuilder& graph, const ValueRef& conditions, std::string_view message,
                const std::vector<Shown>& shown = {});
// Checks that every element of an integer tensor is from 0 to `most`, and returns it as int64.
ValueRef RequireUpTo(GraphBuilder& graph, const ValueRef& x, const Expr& most,
                     std::string_view what);

}  // namespace tunesmith::ops
