#pragma once

#include <functional>
#include <string>

#include "compiler/graph/builder.h"

// The nodes that operators and passes build larger things from.

namespace tunesmith::ops {

// Applies `formula` to inputs that broadcast together. For `smooth_inputs`, see Node.
ValueRef Elementwise(GraphBuilder& graph, std::string name, std::string attributes,
                     const Values& inputs, int smooth_inputs,
                     const std::function<Expr(const Exprs& elements)>& formula);

ValueRef Add(GraphBuilder& graph, const ValueRef& a, const ValueRef& b);
ValueRef Sub(GraphBuilder& graph, const ValueRef& a, const ValueRef& b);
ValueRef Mul(GraphBuilder& graph, const ValueRef& a, const ValueRef& b);
ValueRef Div(GraphBuilder& graph, const ValueRef& a, const ValueRef& b);
ValueRef Convert(GraphBuilder& graph, const ValueRef& x, DType dtype);

ValueRef Number(DType dtype, double value);

ValueRef Reshape(GraphBuilder& graph, const ValueRef& x, const Shape& shape);

// A tensor whose element at some indices is that of `x` at `source` of them, which must be linear.
ValueRef View(GraphBuilder& graph, std::string name, std::string attributes, const ValueRef& x,
              const Shape& shape, const std::function<Exprs(const Exprs& at)>& source);

ValueRef Transpose(GraphBuilder& graph, const ValueRef& x, const Dims& permutation);
ValueRef Expand(GraphBuilder& graph, const ValueRef& x, const Shape& shape);
ValueRef Slice(GraphBuilder& graph, const ValueRef& x, const Dims& starts, const Dims& steps,
               const Shape& shape);

// A vector of `x`'s channels, shaped to broadcast along axis 1 of `x`.
ValueRef PerChannel(GraphBuilder& graph, const ValueRef& vector, const ValueRef& x,
                    std::string_view what);

}  // namespace tunesmith::ops
