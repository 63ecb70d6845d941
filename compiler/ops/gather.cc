// Operators that read where a tensor of indices says.

#include "compiler/expr/size.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/routine.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

constexpr char kOutOfRange[] = "index {} is out of range for a size of {}";

Values Gather(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef x = call.Input(0);
  const ValueRef indices = call.Input(1);
  const int axis = NormalizeAxis(call.Int("axis", 0), RankOf(x));
  const Expr size = x->shape[axis];
  if (!IsInteger(Product(indices->shape), 1))
    return {ops::Gather(graph, x, axis, ops::CheckedIndices(graph, indices, {size}))};
  // One index makes a view.
  const Expr index = call.SizeInput(1);
  graph.Require(And(LessEqual(-size, index), Less(index, size)), kOutOfRange, {index, size});
  const ValueRef picked =
      ops::Pick(graph, x, axis, Canonical(Select(Less(index, 0), index + size, index)));
  return {ops::Reshape(graph, picked, Spliced(x->shape, axis, 1, indices->shape))};
}

Values GatherElements(Call& call) {
  const ValueRef x = call.Input(0);
  const int axis = NormalizeAxis(call.Int("axis", 0), RankOf(x));
  return {ops::GatherElements(call.graph, x, axis,
                              ops::CheckedIndices(call.graph, call.Input(1), {x->shape[axis]}))};
}

// How many axes of `x` each row of `indices` names.
int64_t DepthOf(const ValueRef& x, const ValueRef& indices, int64_t batch) {
  ExpectRankAtLeast(indices, 1);
  const int64_t depth = Fixed(indices->shape.back());
  if (batch < 0 || batch >= RankOf(indices) || batch + depth > RankOf(x)) {
    Refuse("indices {} with {} batch dimensions do not fit the data {}", ToString(indices->shape),
           batch, ToString(x->shape));
  }
  return depth;
}

Values GatherND(Call& call) {
  const ValueRef x = call.Input(0);
  ValueRef indices = call.Input(1);
  const int64_t batch = call.Int("batch_dims", 0);
  const int64_t depth = DepthOf(x, indices, batch);
  indices =
      ops::Conform(call.graph, indices,
                   Spliced(indices->shape, 0, batch, Sublist(x->shape, 0, batch)), "the indices");
  indices = ops::CheckedIndices(call.graph, indices, Sublist(x->shape, batch, batch + depth));
  return {ops::Invoke(call.graph, "gather_nd", {x, indices}, {{"batch_dims", batch}})};
}

Values ReverseSequence(Call& call) {
  const ValueRef x = call.Input(0);
  const int batch = NormalizeAxis(call.Int("batch_axis", 1), RankOf(x));
  const int time = NormalizeAxis(call.Int("time_axis", 0), RankOf(x));
  const ValueRef lengths = ops::RequireUpTo(
      call.graph, ops::Conform(call.graph, call.Input(1), {x->shape[batch]}, "sequence_lens"),
      x->shape[time], "sequence_lens");
  return {ops::Invoke(call.graph, "reverse_sequence", {x, lengths},
                      {{"batch_axis", batch}, {"time_axis", time}})};
}

// An index out of range sets nothing.
Values OneHot(Call& call) {
  GraphBuilder& graph = call.graph;
  call.typed_like = 2;
  const ValueRef indices = ops::Convert(graph, call.Input(0), DType::kI64);
  const Expr depth = graph.Dimension(graph.Element(
      ops::Convert(graph, ops::AsScalar(graph, call.Input(1), "the depth"), DType::kI64), 0));
  const int axis = NormalizeAxis(call.Int("axis", -1), RankOf(indices) + 1);
  return {ops::Invoke(graph, "one_hot",
                      {indices, ops::Conform(graph, call.Input(2), {2}, "the values")},
                      {{"axis", axis}, Flag("wraps", call.opset >= 11)},
                      {Spliced(indices->shape, axis, 0, {depth})})};
}

ValueRef DefineGather(Invocation& op) {
  const Shape& data = op.Input(0)->shape;
  const Shape& indices = op.IndexInput(1)->shape;
  const int axis = op.Axis("axis", RankOf(op.Input(0)));
  Definition node = op.Define(2);
  return node.Finish(Map(Spliced(data, axis, 1, indices), [&](const Exprs& at) {
    const Expr index = node.input(1)(Sublist(at, axis, axis + indices.size()));
    const Expr element =
        node.input(0)(Spliced(at, axis, indices.size(), {InRange(index, data[axis])}));
    return op.wanted.is_half ? Unwidened(element) : element;
  }));
}

ValueRef DefineGatherElements(Invocation& op) {
  const ValueRef& x = op.Input(0);
  const int axis = op.Axis("axis", RankOf(x));
  RequireWithinButFor(op.graph, op.IndexInput(1), x, axis);
  Definition node = op.Define(2);
  return node.Finish(Map(op.Input(1)->shape, [&](const Exprs& at) {
    return node.input(0)(With(at, axis, InRange(node.input(1)(at), x->shape[axis])));
  }));
}

ValueRef DefineGatherND(Invocation& op) {
  const ValueRef& x = op.Input(0);
  const ValueRef& indices = op.IndexInput(1);
  const int64_t batch = op.Int("batch_dims");
  const int64_t depth = DepthOf(x, indices, batch);
  const size_t outer = RankOf(indices) - 1;
  Definition node = op.Define(2);
  return node.Finish(
      Map(Concatenate({Sublist(indices->shape, 0, outer), Sublist(x->shape, batch + depth)}),
          [&](const Exprs& at) {
            Exprs source = Sublist(at, 0, batch);
            for (int64_t k = 0; k < depth; ++k)
              source.push_back(InRange(node.input(1)(Concatenate({Sublist(at, 0, outer), {k}})),
                                       x->shape[batch + k]));
            return node.input(0)(Concatenate({source, Sublist(at, outer)}));
          }));
}

ValueRef DefineReverseSequence(Invocation& op) {
  const ValueRef& x = op.Input(0);
  const int batch = op.Axis("batch_axis", RankOf(x));
  const int time = op.Axis("time_axis", RankOf(x));
  Definition node = op.Define(2);
  return node.Finish(Map(x->shape, [&](const Exprs& at) {
    const Expr length = Min(node.input(1)({at[batch]}), x->shape[time]);
    return node.input(0)(
        With(at, time, Select(Less(at[time], length), length - 1 - at[time], at[time])));
  }));
}

ValueRef DefineOneHot(Invocation& op) {
  const int rank = RankOf(op.IndexInput(0)) + 1;
  const Shape& shape = op.WantedShape(rank);
  const int axis = op.Axis("axis", rank);
  const bool wraps = op.Flag("wraps");
  Definition node = op.Define(2);
  return node.Finish(Map(shape, [&](const Exprs& at) {
    const Expr index = node.input(0)(Spliced(at, axis, 1, {}));
    const Expr hot =
        Or(Equal(index, at[axis]), And(Bool(wraps), Equal(index, at[axis] - shape[axis])));
    return Select(hot, node.input(1)({1}), node.input(1)({0}));
  }));
}

constexpr Primitive kPrimitives[] = {
    {"gather", DefineGather},      {"gather_elements", DefineGatherElements},
    {"gather_nd", DefineGatherND}, {"reverse_sequence", DefineReverseSequence},
    {"one_hot", DefineOneHot},
};

constexpr Operator kOperators[] = {
    {"Gather", Gather},     {"GatherElements", GatherElements},
    {"GatherND", GatherND}, {"ReverseSequence", ReverseSequence},
    {"OneHot", OneHot},
};

}  // namespace

ValueRef ops::CheckedIndices(GraphBuilder& graph, const ValueRef& indices, const Exprs& sizes) {
  ExpectIntegers(indices, "an index");
  if (sizes.empty()) return indices;
  const Expr rows =
      Product(Sublist(indices->shape, 0, RankOf(indices) - (sizes.size() > 1 ? 1 : 0)));
  for (const Expr& size : sizes) {
    if (IsInteger(size, 0)) graph.Require(tunesmith::Equal(rows, 0), "it indexes an empty axis");
  }
  const RoutineUse check = CallRoutine(graph, {runtime::Routine::kIndices,
                                               "check_indices",
                                               {NewValue(DType::kI64, indices->shape)},
                                               {Convert(graph, indices, DType::kI64)},
                                               Concatenate({{rows, sizes.size()}, sizes}),
                                               {graph.NewInteger(), graph.NewInteger()}});
  graph.Require(tunesmith::Less(check.found[0], 0), kOutOfRange, {check.found[1], check.found[0]});
  return check.outputs[0];
}

ValueRef ops::Gather(GraphBuilder& graph, const ValueRef& x, int axis, const ValueRef& indices) {
  return Invoke(graph, "gather", {x, indices}, {{"axis", axis}});
}

ValueRef ops::GatherElements(GraphBuilder& graph, const ValueRef& x, int axis,
                             const ValueRef& indices) {
  return Invoke(graph, "gather_elements", {x, indices}, {{"axis", axis}});
}

std::span<const Primitive> GatherPrimitives() { return kPrimitives; }
std::span<const Operator> GatherOperators() { return kOperators; }

}  // namespace tunesmith
