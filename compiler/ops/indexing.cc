// Operators that copy elements to other places.

#include <algorithm>

#include "compiler/ops/basic.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shape_rules.h"
#include "support/text.h"

namespace tunesmith {
namespace {

Values Concat(Call& call) {
  Values parts = call.AllInputs();
  ExpectSameType(parts);
  const int axis = NormalizeAxis(call.Required<int64_t>("axis"), RankOf(parts[0]));
  Shape shape = parts[0]->shape;
  for (const ValueRef& part : parts) {
    if (RankOf(part) == shape.size()) shape[axis] = part->shape[axis];
    if (!Same(part->shape, shape)) {
      Refuse("cannot join {} and {} along axis {}", ToString(parts[0]->shape),
             ToString(part->shape), axis);
    }
  }
  std::erase_if(parts, [&](const ValueRef& part) { return IsInteger(part->shape[axis], 0); });
  if (parts.size() <= 1) return {parts.empty() ? call.Input(0) : parts[0]};

  Definition op(call.graph, "concat", fmt::format("axis={}", axis), parts);
  std::vector<Stage> stages;
  shape[axis] = 0;
  for (int index = 0; index < parts.size(); ++index) {
    Stage& stage = stages.emplace_back(Map(parts[index]->shape, op.input(index)));
    stage.at[axis] = stage.at[axis] + shape[axis];
    shape[axis] = shape[axis] + parts[index]->shape[axis];
  }
  return {op.Finish(parts[0]->dtype, shape, stages)};
}

// Where position `i` of an axis that goes on for ever falls among its `size` real elements.
Expr Extend(const std::string& mode, const Expr& i, int64_t size) {
  if (size <= 0) Refuse("an empty axis cannot be padded in mode {}", mode);
  if (mode == "edge" || size == 1) return Clamp(i, 0, size - 1);
  if (mode == "wrap") return (i % size + size) % size;
  return (size - 1) - Abs(Abs(i) % (2 * size - 2) - (size - 1));
}

// The amounts before every axis, then after every axis.
Dims ReadPads(Call& call, int rank) {
  const std::optional<Dims> listed = call.Integers("pads", 11, 1);
  const Dims all = AllAxes(rank);
  const Dims axes = call.OptionalInput(3) ? call.IntegerInput(3) : all;
  ToAxisSet(axes, rank);
  if (!listed || listed->size() != 2 * axes.size()) Refuse("it needs two pads for each axis");
  Dims pads(2 * all.size());
  for (size_t i = 0; i < listed->size(); ++i) {
    if ((*listed)[i] < -kMaxElements || (*listed)[i] > kMaxElements) Refuse("a pad is too large");
    pads[NormalizeAxis(axes[i % axes.size()], rank) + (i < axes.size() ? 0 : rank)] = (*listed)[i];
  }
  return pads;
}

Values Pad(Call& call) {
  const ValueRef x = call.Input(0);
  const int rank = RankOf(x);
  const std::string mode = call.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Dims pads = ReadPads(call, rank);
  ValueRef fill = call.OptionalInput(2);
  if (!fill || IsInteger(Product(fill->shape), 0)) {
    fill = ops::Number(x->dtype, call.opset < 11 ? call.Float("value", 0) : 0);
  }
  if (!IsInteger(Product(fill->shape), 1)) Refuse("its constant value must be a scalar");
  ExpectSameType({x, fill});
  if (std::ranges::count(pads, 0) == pads.size()) return {x};

  Shape shape = x->shape;
  for (int axis = 0; axis < rank; ++axis) {
    if (pads[axis] < 0 || pads[rank + axis] < 0) Fixed(shape[axis]);
    shape[axis] = shape[axis] + pads[axis] + pads[rank + axis];
  }
  Definition op(call.graph, "pad", fmt::format("mode={} pads={}", mode, Join(pads, ",")),
                mode == "constant" ? Values{x, ops::Reshape(call.graph, fill, {})} : Values{x});
  return {op.Finish(Map(shape, [&](Exprs at) {
    for (int axis = 0; axis < rank; ++axis) {
      at[axis] = at[axis] - pads[axis];
      if (mode == "constant" || (pads[axis] <= 0 && pads[rank + axis] <= 0)) continue;
      // Negative pads crop first.
      const int64_t first = std::max<int64_t>(-pads[axis], 0);
      const int64_t end = Fixed(x->shape[axis]) + std::min<int64_t>(pads[rank + axis], 0);
      at[axis] = Extend(mode, at[axis] - first, end - first) + first;
    }
    return mode == "constant" ? op.input(0).Padded(at, op.input(1)({})) : op.input(0)(at);
  }))};
}

Values Tile(Call& call) {
  const ValueRef x = call.Input(0);
  const Dims repeats = call.IntegerInput(1);
  if (repeats.size() != x->shape.size()) Refuse("it needs one repeat for each axis");
  CheckedElementCount({CheckedElementCount(repeats), Fixed(Product(x->shape))});
  Shape shape;
  for (size_t axis = 0; axis < repeats.size(); ++axis)
    shape.push_back(x->shape[axis] * repeats[axis]);
  Definition op(call.graph, "tile", "", {x});
  return {op.Finish(Map(shape, [&](Exprs at) {
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (repeats[axis] != 1) at[axis] = at[axis] % x->shape[axis];
    }
    return op.input(0)(at);
  }))};
}

Values Gather(Call& call) {
  const ValueRef x = call.Input(0);
  const int axis = NormalizeAxis(call.Int("axis", 0), RankOf(x));
  const int64_t size = Fixed(x->shape[axis]);
  Dims indices = call.IntegerInput(1);
  for (int64_t& index : indices) {
    if (index < -size || index >= size)
      Refuse("index {} is out of range for a size of {}", index, size);
    if (index < 0) index += size;
  }
  const Shape picked = call.Input(1)->shape;
  const Shape shape =
      Concatenate({Sublist(x->shape, 0, axis), picked, Sublist(x->shape, axis + 1)});
  const auto source = [&](const Exprs& at, const Expr& index) {
    return Concatenate({Sublist(at, 0, axis), {index}, Sublist(at, axis + picked.size())});
  };
  if (indices.size() == 1) {
    return {ops::View(call.graph, "pick", fmt::format("axis={} index={}", axis, indices[0]), x,
                      shape, [&](const Exprs& at) { return source(at, indices[0]); })};
  }
  Definition op(call.graph, "gather", fmt::format("axis={}", axis),
                {x, NewConstant(Tensor::Of(DType::kI64, Fixed(picked), indices))});
  return {op.Finish(Map(shape, [&](const Exprs& at) {
    // The model's indices are in range, but those that a measurement makes up may not be.
    const Expr index = op.input(1)(Sublist(at, axis, axis + picked.size()));
    return op.input(0)(source(at, Min(index, size - 1)));
  }))};
}

// The routine fills the start of a buffer with room for every element.
Values NonZero(Call& call) {
  ExpectRankAtLeast(call.Input(0), 1);
  const ValueRef mask = ops::Convert(call.graph, call.Input(0), DType::kBool);
  const Expr count = call.graph.NewSize();
  Definition op(call.graph, "non_zero", "", {mask});
  op.node().kind = Node::Kind::kRoutine;
  op.node().routine = runtime::Routine::kNonZero;
  op.node().found_size = count;
  const ValueRef room = op.Finish(DType::kI64, {Product(mask->shape), RankOf(mask)}, {});
  return {ops::View(call.graph, "found_rows", "", room, {RankOf(mask), count},
                    [](const Exprs& at) { return Exprs{at[1], at[0]}; })};
}

constexpr Operator kOperators[] = {
    {"Concat", Concat}, {"Pad", Pad}, {"Tile", Tile}, {"Gather", Gather}, {"NonZero", NonZero},
};

}  // namespace

std::span<const Operator> IndexingOperators() { return kOperators; }

}  // namespace tunesmith
