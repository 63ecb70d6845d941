#include "compiler/ops/basic.h"

#include "compiler/ops/shape_rules.h"
#include "support/text.h"

namespace tunesmith::ops {
namespace {

ValueRef Arithmetic(GraphBuilder& graph, std::string name, Op op, const Values& inputs) {
  ExpectSameType(inputs);
  return Elementwise(graph, std::move(name), "", inputs, op == Op::kDiv ? 1 : 2,
                     [&](const Exprs& x) { return tunesmith::Elementwise(op, x); });
}

}  // namespace

ValueRef Elementwise(GraphBuilder& graph, std::string name, std::string attributes,
                     const Values& inputs, int smooth_inputs,
                     const std::function<Expr(const Exprs&)>& formula) {
  Shape shape;
  for (const ValueRef& input : inputs) shape = BroadcastShapes(shape, input->shape);
  Definition op(graph, std::move(name), std::move(attributes), inputs);
  op.node().kind = Node::Kind::kElementwise;
  op.node().smooth_inputs = smooth_inputs;
  return op.Finish(Map(shape, [&](const Exprs& at) {
    Exprs elements;
    for (int index = 0; index < inputs.size(); ++index) {
      elements.push_back(op.input(index).Broadcast(at));
    }
    return formula(elements);
  }));
}

ValueRef Add(GraphBuilder& graph, const ValueRef& a, const ValueRef& b) {
  return Arithmetic(graph, "add", Op::kAdd, {a, b});
}

ValueRef Sub(GraphBuilder& graph, const ValueRef& a, const ValueRef& b) {
  return Arithmetic(graph, "sub", Op::kSub, {a, b});
}

ValueRef Mul(GraphBuilder& graph, const ValueRef& a, const ValueRef& b) {
  return Arithmetic(graph, "mul", Op::kMul, {a, b});
}

ValueRef Div(GraphBuilder& graph, const ValueRef& a, const ValueRef& b) {
  return Arithmetic(graph, "div", Op::kDiv, {a, b});
}

ValueRef Convert(GraphBuilder& graph, const ValueRef& x, DType dtype) {
  if (x->dtype == dtype) return x;
  return Elementwise(graph, "cast", fmt::format("to={}", ShortName(dtype)), {x}, 0,
                     [&](const Exprs& elements) { return Cast(dtype, elements[0]); });
}

ValueRef Number(DType dtype, double value) {
  return NewConstant(Tensor::Of<double>(dtype, {}, {value}));
}

ValueRef Reshape(GraphBuilder& graph, const ValueRef& x, const Shape& shape) {
  if (Same(x->shape, shape)) return x;
  Definition op(graph, "reshape", "", {x});
  op.node().kind = Node::Kind::kReshape;
  return op.Finish(x->dtype, shape, {});
}

ValueRef View(GraphBuilder& graph, std::string name, std::string attributes, const ValueRef& x,
              const Shape& shape, const std::function<Exprs(const Exprs&)>& source) {
  Stage stage = Map(shape, [&](const Exprs& at) { return Read(1, x->dtype, source(at)); });
  if (Same(x->shape, shape) && Same(IndicesOf(stage.value), stage.at)) return x;
  Definition op(graph, std::move(name), std::move(attributes), {x});
  op.node().kind = Node::Kind::kView;
  return op.Finish(std::move(stage));
}

ValueRef Transpose(GraphBuilder& graph, const ValueRef& x, const Dims& permutation) {
  Shape shape;
  for (const int64_t axis : permutation) shape.push_back(x->shape[axis]);
  return View(graph, "transpose", "perm=" + Join(permutation, ","), x, shape, [&](const Exprs& at) {
    Exprs source(at.size());
    for (size_t axis = 0; axis < at.size(); ++axis) source[permutation[axis]] = at[axis];
    return source;
  });
}

ValueRef Expand(GraphBuilder& graph, const ValueRef& x, const Shape& shape) {
  if (Same(x->shape, shape)) return x;
  return View(graph, "expand", "", x, shape, [&](const Exprs& at) {
    return IndicesOf(Access{1, x->dtype, x->shape}.Broadcast(at));
  });
}

ValueRef Slice(GraphBuilder& graph, const ValueRef& x, const Dims& starts, const Dims& steps,
               const Shape& shape) {
  const std::string attributes =
      fmt::format("starts={} steps={}", Join(starts, ","), Join(steps, ","));
  return View(graph, "slice", attributes, x, shape, [&](Exprs at) {
    for (size_t axis = 0; axis < at.size(); ++axis)
      at[axis] = at[axis] * steps[axis] + starts[axis];
    return at;
  });
}

ValueRef PerChannel(GraphBuilder& graph, const ValueRef& vector, const ValueRef& x,
                    std::string_view what) {
  ExpectShape(vector, {x->shape[1]}, what);
  return Reshape(graph, vector, Concatenate({vector->shape, Shape(x->shape.size() - 2, 1)}));
}

}  // namespace tunesmith::ops
