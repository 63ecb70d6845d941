// The part of basic.h that shows a tensor in another way.

#include "compiler/expr/size.h"
#include "compiler/graph/facts.h"
#include "compiler/ops/basic.h"
#include "compiler/ops/shape_rules.h"

namespace tunesmith::ops {

ValueRef Reshape(GraphBuilder& graph, const ValueRef& x, const Shape& shape) {
  if (Same(x->shape, shape)) return x;
  if (FactsOf(x).narrow) return Widen(graph, Reshape(graph, AsStored(x), shape));
  return graph.Add({.kind = kind::Reshape{},
                    .operations = {OperationOn(1, "reshape")},
                    .inputs = {x},
                    .outputs = {NewValue(x->dtype, shape)}});
}

ValueRef View(GraphBuilder& graph, std::string name, OpAttributes attributes, const ValueRef& x,
              const Shape& shape, const std::function<Exprs(const Exprs&)>& source) {
  Stage stage =
      Map(shape, [&](const Exprs& at) { return Read(1, AsStored(x)->dtype, source(at)); });
  const auto is_same = [](const Expr& a, const Expr& b) { return Same(a, b); };
  if (Same(x->shape, shape) && std::ranges::equal(IndicesOf(stage.value), stage.at, is_same))
    return x;
  Definition op(graph, std::move(name), std::move(attributes), {x});
  op.compute().form = kind::Compute::Form::kView;
  const ValueRef view = op.Finish(std::move(stage));
  return FactsOf(x).narrow ? Widen(graph, view) : view;
}

ValueRef Transpose(GraphBuilder& graph, const ValueRef& x, const Dims& permutation) {
  Shape shape;
  for (const int64_t axis : permutation) shape.push_back(x->shape[axis]);
  return View(graph, "transpose", {{"perm", permutation}}, x, shape, [&](const Exprs& at) {
    Exprs source(at.size());
    for (size_t axis = 0; axis < at.size(); ++axis) source[permutation[axis]] = at[axis];
    return source;
  });
}

ValueRef MoveAxis(GraphBuilder& graph, const ValueRef& x, int from, int to) {
  Dims permutation = AllAxes(RankOf(x));
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + to, from);
  return Transpose(graph, x, permutation);
}

ValueRef Expand(GraphBuilder& graph, const ValueRef& x, const Shape& shape) {
  if (Same(x->shape, shape)) return x;
  return View(graph, "expand", {}, x, shape, [&](const Exprs& at) {
    Exprs source(at.end() - RankOf(x), at.end());
    for (int axis = 0; axis < RankOf(x); ++axis) {
      const Expr& dim = x->shape[axis];
      const Expr& wanted = shape.end()[axis - RankOf(x)];
      if (IsInteger(dim, 1) || !(SameSize(dim, wanted) || IsOneWhenever(wanted, dim)))
        source[axis] = source[axis] * Select(tunesmith::Equal(dim, 1), 0, 1);
    }
    return source;
  });
}

ValueRef Slice(GraphBuilder& graph, const ValueRef& x, const Exprs& starts, const Dims& steps,
               const Shape& shape) {
  return View(graph, "slice", {{"starts", starts}, {"steps", steps}}, x, shape, [&](Exprs at) {
    for (size_t axis = 0; axis < at.size(); ++axis)
      at[axis] = at[axis] * steps[axis] + starts[axis];
    return at;
  });
}

ValueRef Part(GraphBuilder& graph, const ValueRef& x, int axis, const Expr& start,
              const Expr& size) {
  return Slice(graph, x, With(Exprs(RankOf(x), 0), axis, start), Dims(RankOf(x), 1),
               With(x->shape, axis, size));
}

ValueRef Pick(GraphBuilder& graph, const ValueRef& x, int axis, const Expr& index) {
  return View(graph, "pick", {{"axis", axis}, {"index", index}}, x, Spliced(x->shape, axis, 1, {}),
              [&](const Exprs& at) { return Spliced(at, axis, 0, {index}); });
}

ValueRef Reverse(GraphBuilder& graph, const ValueRef& x, int axis) {
  Dims steps(RankOf(x), 1);
  steps[axis] = -1;
  return Slice(graph, x, With(Exprs(RankOf(x), 0), axis, x->shape[axis] - 1), steps, x->shape);
}

ValueRef InsertAxis(GraphBuilder& graph, const ValueRef& x, int axis) {
  return Reshape(graph, x, Spliced(x->shape, axis, 0, {1}));
}

Values Split(GraphBuilder& graph, const ValueRef& x, int axis, const Exprs& sizes) {
  Exprs starts = {0};
  for (const Expr& size : sizes)
    starts.push_back(graph.Dimension(starts.back() + graph.Dimension(size)));
  graph.Require(tunesmith::Equal(starts.back(), x->shape[axis]),
                "cannot split axis {} of {} into sizes {}", {axis, x->shape, sizes});
  Values parts;
  for (const Expr& size : sizes)
    parts.push_back(Part(graph, x, axis, starts[parts.size()], graph.Dimension(size)));
  return parts;
}

ValueRef AsScalar(GraphBuilder& graph, const ValueRef& x, std::string_view what) {
  graph.Require(tunesmith::Equal(Product(x->shape), 1),
                std::string(what) + " must have one element, but has shape {}", {x->shape});
  return Reshape(graph, x, {});
}

}  // namespace tunesmith::ops
