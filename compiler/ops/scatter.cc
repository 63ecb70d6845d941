// Operators that write where a tensor of indices says. A kernel turns the indices into offsets, and
// a routine applies the updates in order, so that repeated indices have one meaning.

#include <algorithm>

#include "compiler/graph/refusals.h"
#include "compiler/ops/formulas.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/routine.h"
#include "compiler/ops/shared.h"
#include "compiler/ops/window.h"

namespace tunesmith {
namespace {

using runtime::Combination;

Combination ReadReduction(Call& call) {
  // In the order of Combination.
  const std::vector<std::string> names = {"none", "add", "mul", "max", "min"};
  return static_cast<Combination>(std::ranges::find(names, call.Choice("reduction", names)) -
                                  names.begin());
}

// Each offset takes `width` updates.
ValueRef Scatter(GraphBuilder& graph, ValueRef data, const ValueRef& offsets, ValueRef updates,
                 const Expr& width, Combination combination) {
  ExpectSameType({data, updates});
  const DType dtype = data->dtype;
  if (combination != Combination::kReplace) {
    data = ops::ForRoutine(graph, data);
    updates = ops::ForRoutine(graph, updates);
  }
  const Exprs sizes = {
      Product(data->shape), Product(offsets->shape),           width,
      SizeOf(data->dtype),  static_cast<int64_t>(combination), ops::ElementCode(data)};
  const ops::RoutineUse use = ops::CallRoutine(graph, {runtime::Routine::kScatter,
                                                       "scatter",
                                                       {NewValue(data->dtype, data->shape)},
                                                       {data, offsets, updates},
                                                       sizes});
  return ops::Convert(graph, use.outputs[0], dtype);
}

ValueRef ElementOffsets(GraphBuilder& graph, const ValueRef& indices, int axis, const Shape& data) {
  Definition op(graph, "element_offsets", {{"axis", axis}, {"within", data}}, {indices});
  return op.Finish(Map(indices->shape, [&](const Exprs& at) {
    return Ravel(With(at, axis, op.input(0)(at)), data);
  }));
}

ValueRef SliceOffsets(GraphBuilder& graph, const ValueRef& indices, const Shape& data) {
  Definition op(graph, "slice_offsets", {{"within", data}}, {indices});
  return op.Finish(Map(Sublist(indices->shape, 0, RankOf(indices) - 1), [&](const Exprs& at) {
    Exprs corner(data.size(), 0);
    for (int64_t k = 0; k < Fixed(indices->shape.back()); ++k)
      corner[k] = op.input(0)(Concatenate({at, {k}}));
    return Ravel(corner, data);
  }));
}

Values ScatterElements(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef data = call.StoredInput(0);
  const int axis = NormalizeAxis(call.Int("axis", 0), RankOf(data));
  const ValueRef indices = ops::CheckedIndices(graph, call.Input(1), {data->shape[axis]});
  RequireWithinButFor(graph, indices, data, axis);
  const ValueRef offsets = ElementOffsets(graph, indices, axis, data->shape);
  return {Scatter(graph, data, offsets,
                  ops::Conform(graph, call.StoredInput(2), indices->shape, "the updates"), 1,
                  ReadReduction(call))};
}

Values ScatterND(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef data = call.StoredInput(0);
  ValueRef indices = call.Input(1);
  ExpectRankAtLeast(indices, 1);
  const int last = RankOf(indices) - 1;
  // Where only a run can tell how many axes an index names, the ranks leave one number that fits.
  const int64_t depth =
      AsInteger(indices->shape[last]).value_or(RankOf(data) + last - RankOf(call.StoredInput(2)));
  if (depth < 0 || depth > RankOf(data)) {
    Refuse("indices {} and updates {} do not fit the data {}", ToString(indices->shape),
           ToString(call.StoredInput(2)->shape), ToString(data->shape));
  }
  indices = ops::Conform(graph, indices, With(indices->shape, last, depth), "the indices");
  indices = ops::CheckedIndices(graph, indices, Sublist(data->shape, 0, depth));
  const Shape rows = Sublist(indices->shape, 0, last);
  const Shape slice = Sublist(data->shape, depth);
  const ValueRef offsets = SliceOffsets(graph, indices, data->shape);
  return {
      Scatter(graph, data, offsets,
              ops::Conform(graph, call.StoredInput(2), Concatenate({rows, slice}), "the updates"),
              Product(slice), ReadReduction(call))};
}

Values MaxUnpool(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef x = call.StoredInput(0);
  ExpectRankAtLeast(x, 3);
  const Window window = ReadWindow(call, call.Required<Dims>("kernel_shape"), RankOf(x) - 2);
  Shape shape = x->shape;
  for (size_t axis = 0; axis < window.rank(); ++axis)
    shape[2 + axis] = graph.Dimension(window.Covered(axis, shape[2 + axis]) - window.Padding(axis));
  if (call.OptionalInput(2)) {
    const Shape stated = call.ShapeInput(2);
    if (!Same(stated, shape))
      RefuseUnsupported(
          "output_shape is not the {} that its window gives, and ONNX leaves open which the "
          "indices count in",
          ToString(shape));
  }
  const ValueRef offsets = ops::CheckedIndices(
      graph, ops::Conform(graph, call.Input(1), x->shape, "the indices"), {CheckedProduct(shape)});
  return {Scatter(graph, ops::Zeros(graph, x->dtype, shape), offsets, x, 1, Combination::kReplace)};
}

// The updates for each item are one run of positions, so a kernel can choose for each element.
Values TensorScatter(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef cache = call.Input(0);
  const int axis = NormalizeAxis(call.Int("axis", -2), RankOf(cache));
  const bool circular = call.Choice("mode", {"linear", "circular"}) == "circular";
  if (axis == 0 || RankOf(call.Input(1)) != RankOf(cache))
    Refuse("its axis is the batch, or its update has another rank than its cache");
  const Expr room = cache->shape[axis];
  const Expr length = call.Input(1)->shape[axis];
  graph.Require(LessEqual(length, room), "an update of {} does not fit in a cache of {}",
                {length, room});
  const ValueRef update =
      ops::Conform(graph, call.Input(1), With(cache->shape, axis, length), "the update");
  ExpectSameType({cache, update});
  ValueRef starts = call.OptionalInput(2);
  if (!starts) starts = ops::Zeros(graph, DType::kI64, {cache->shape[0]});
  starts = ops::RequireUpTo(graph, ops::Conform(graph, starts, {cache->shape[0]}, "write_indices"),
                            circular ? INT64_MAX : room - length, "write_indices");
  return {ops::Invoke(graph, "update_cache", {cache, update, starts},
                      {{"axis", axis}, Flag("circular", circular)})};
}

Shape ReadWithin(Invocation& op) {
  const Dims dims = op.Ints("within");
  CheckedElementCount(dims);
  return ToShape(dims);
}

ValueRef DefineElementOffsets(Invocation& op) {
  const Shape data = ReadWithin(op);
  const ValueRef& indices = op.Input(0, static_cast<int>(data.size()));
  return ElementOffsets(op.graph, indices, op.Axis("axis", RankOf(indices)), data);
}

ValueRef DefineSliceOffsets(Invocation& op) {
  const Shape data = ReadWithin(op);
  const ValueRef& indices = op.IndexInput(0);
  ExpectRankAtLeast(indices, 1);
  if (Fixed(indices->shape.back()) > std::ssize(data))
    Refuse("indices {} do not fit the data {}", ToString(indices->shape), ToString(data));
  return SliceOffsets(op.graph, indices, data);
}

ValueRef DefineUpdateCache(Invocation& op) {
  const ValueRef& cache = op.Input(0);
  const int axis = op.Axis("axis", RankOf(cache));
  const bool circular = op.Flag("circular");
  Definition node = op.Define(3);
  return node.Finish(Map(cache->shape, [&](const Exprs& at) {
    Expr position = at[axis] - node.input(2)({at[0]});
    if (circular) position = FloorRemainder(position, cache->shape[axis]);
    return node.input(1).Padded(With(at, axis, position), node.input(0)(at));
  }));
}

constexpr Primitive kPrimitives[] = {
    {"element_offsets", DefineElementOffsets},
    {"slice_offsets", DefineSliceOffsets},
    {"update_cache", DefineUpdateCache},
};

constexpr Operator kOperators[] = {
    {"Scatter", ScatterElements},
    {"ScatterElements", ScatterElements},
    {"ScatterND", ScatterND},
    {"TensorScatter", TensorScatter},
    {"MaxUnpool", MaxUnpool, "`output_shape` must be the shape that the window gives."},
};

}  // namespace

std::span<const Primitive> ScatterPrimitives() { return kPrimitives; }
std::span<const Operator> ScatterOperators() { return kOperators; }

}  // namespace tunesmith
