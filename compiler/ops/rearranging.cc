// Operators that copy elements to places that do not depend on other tensors' values.

#include <algorithm>

#include "compiler/expr/size.h"
#include "compiler/graph/facts.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

Values Concat(Call& call) {
  Values parts = {call.StoredInput(0)};
  while (parts.size() < call.input_count()) parts.push_back(call.StoredInput(parts.size()));
  // 16-bit floats stay as they are stored, unless that would round all that was computed.
  const auto is_stored = [](const ValueRef& part) {
    return !FactsOf(part).unrounded && !part->constant;
  };
  const auto is_computed = [](const ValueRef& part) { return FactsOf(part).unrounded != nullptr; };
  ExpectSameType(parts);
  if (std::ranges::any_of(parts, is_computed) && std::ranges::none_of(parts, is_stored))
    parts = call.AllInputs();
  return {ops::Concat(call.graph, parts,
                      NormalizeAxis(call.Required<int64_t>("axis"), RankOf(parts[0])))};
}

std::vector<std::string> PadModes() { return {"constant", "reflect", "edge", "wrap"}; }

// Where position `i` of an axis that goes on for ever falls among its `size` real elements.
Expr Extend(const std::string& mode, const Expr& i, const Expr& size) {
  if (mode == "edge") return Clamp(i, 0, size - 1);
  if (mode == "wrap") return (i % size + size) % size;
  return (size - 1) - Abs(Abs(i) % (2 * size - 2) - (size - 1));
}

// The amounts before every axis, then after every axis.
Exprs ReadPads(Call& call, int rank) {
  const std::optional<Exprs> listed = call.Sizes("pads", 11, 1);
  const Dims axes = call.OptionalInput(3) ? call.IntegerInput(3) : AllAxes(rank);
  ToAxisSet(axes, rank);
  if (!listed || listed->size() != 2 * axes.size()) Refuse("it needs two pads for each axis");
  Exprs pads(size_t{2} * rank, 0);
  for (size_t i = 0; i < listed->size(); ++i) {
    const Expr& pad = (*listed)[i];
    call.graph.Require(And(LessEqual(-kMaxElements, pad), LessEqual(pad, kMaxElements)),
                       "a pad is too large");
    pads[NormalizeAxis(axes[i % axes.size()], rank) + (i < axes.size() ? 0 : rank)] = pad;
  }
  return pads;
}

Values Pad(Call& call) {
  const ValueRef x = call.Input(0);
  const std::string mode = call.Choice("mode", PadModes());
  const Exprs pads = ReadPads(call, RankOf(x));
  ValueRef fill = call.OptionalInput(2);
  if (!fill || IsInteger(Product(fill->shape), 0))
    fill = ops::Number(x->dtype, call.opset < 11 ? call.Float("value", 0) : 0);
  return {
      ops::Pad(call.graph, x, pads, ops::AsScalar(call.graph, fill, "its constant value"), mode)};
}

Values CenterCropPad(Call& call) {
  const ValueRef x = call.Input(0);
  const int rank = RankOf(x);
  const Dims axes = call.Find<Dims>("axes").value_or(AllAxes(rank));
  ToAxisSet(axes, rank);
  const Shape sizes = call.ShapeInput(1);
  if (sizes.size() != axes.size()) Refuse("it needs one size for each axis");
  Exprs pads(size_t{2} * rank, 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = NormalizeAxis(axes[i], rank);
    pads[axis] = (sizes[i] - x->shape[axis]) / 2;
    pads[rank + axis] = sizes[i] - x->shape[axis] - pads[axis];
  }
  return {ops::Pad(call.graph, x, pads, ops::Number(x->dtype, 0))};
}

Values Tile(Call& call) {
  const ValueRef x = call.Input(0);
  const Shape repeats = call.ShapeInput(1);
  if (repeats.size() != x->shape.size()) Refuse("it needs one repeat for each axis");
  Shape shape;
  for (size_t axis = 0; axis < repeats.size(); ++axis)
    shape.push_back(CheckedProduct({x->shape[axis], repeats[axis]}));
  return {ops::Invoke(call.graph, "tile", {x}, {}, {shape})};
}

Values Trilu(Call& call) {
  const ValueRef x = call.Input(0);
  const bool upper = call.Flag("upper", true);
  const ValueRef k = call.OptionalInput(1) ? ops::AsScalar(call.graph, call.Input(1), "k")
                                           : ops::Number(DType::kI64, 0);
  return {ops::Invoke(call.graph, upper ? "upper_triangle" : "lower_triangle", {x, k})};
}

// Only a constant padding has a second input, which is the fill.
ValueRef Padded(GraphBuilder& graph, const Values& inputs, const Exprs& pads,
                const std::string& mode) {
  const ValueRef& x = inputs[0];
  const int rank = RankOf(x);
  Shape shape = x->shape;
  for (int axis = 0; axis < rank; ++axis)
    shape[axis] = graph.Dimension(shape[axis] + pads[axis] + pads[rank + axis]);
  const bool constant = mode == "constant";
  Definition op(graph, "pad", {{"mode", mode}, {"pads", pads}}, inputs);
  return op.Finish(Map(shape, [&](Exprs at) {
    for (int axis = 0; axis < rank; ++axis) {
      at[axis] = at[axis] - pads[axis];
      if (constant || RangeOf(Max(pads[axis], pads[rank + axis])).max <= 0) continue;
      // Negative pads crop first.
      const Expr first = Max(-pads[axis], 0);
      const Expr size = Canonical(x->shape[axis] + Min(pads[rank + axis], 0) - first);
      graph.Require(Or(Less(0, size), Equal(shape[axis], 0)),
                    "an empty axis cannot be padded in mode " + mode);
      at[axis] = Extend(mode, at[axis] - first, size) + first;
    }
    return constant ? op.input(0).Padded(at, op.input(1)({})) : op.input(0)(at);
  }));
}

ValueRef DefinePad(Invocation& op) {
  const std::string mode = op.Choice("mode", PadModes());
  const Dims pads = op.Ints("pads");
  op.ExpectInputs(mode == "constant" ? 2 : 1);
  const auto is_sane = [](int64_t pad) { return pad >= -kMaxElements && pad <= kMaxElements; };
  if (pads.size() != 2 * op.Input(0)->shape.size() || !std::ranges::all_of(pads, is_sane))
    Refuse("its pads do not fit {}", ToString(op.Input(0)->shape));
  return Padded(op.graph, op.inputs, ToShape(pads), mode);
}

ValueRef DefineConcat(Invocation& op) {
  const int axis = op.Axis("axis", RankOf(op.Input(0)));
  Values parts = op.inputs;
  if (op.wanted.is_half) std::ranges::transform(parts, parts.begin(), AsStored);
  return ops::Concat(op.graph, parts, axis);
}

ValueRef DefineTile(Invocation& op) {
  const Shape& part = op.Input(0)->shape;
  const Shape& shape = op.WantedShape(RankOf(op.Input(0)));
  Definition node = op.Define(1);
  return node.Finish(Map(shape, [&](Exprs at) {
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (!SameSize(shape[axis], part[axis])) at[axis] = at[axis] % part[axis];
    }
    return node.input(0)(at);
  }));
}

template <bool kUpper>
ValueRef DefineTriangle(Invocation& op) {
  ExpectRankAtLeast(op.Input(0), 2);
  ExpectIntegers(op.Input(1), "k");
  Definition node = op.Define(2);
  return node.Finish(Map(op.Input(0)->shape, [&](const Exprs& at) {
    const Expr diagonal = at.back() - at.rbegin()[1];
    const Expr edge = Cast(DType::kI64, node.input(1)({}));
    return Select(kUpper ? LessEqual(edge, diagonal) : LessEqual(diagonal, edge), node.input(0)(at),
                  0);
  }));
}

constexpr Primitive kPrimitives[] = {
    {"concat", DefineConcat},
    {"pad", DefinePad},
    {"tile", DefineTile},
    {"upper_triangle", DefineTriangle<true>},
    {"lower_triangle", DefineTriangle<false>},
};

constexpr Operator kOperators[] = {
    {"Concat", Concat},
    {"Pad", Pad, "`axes` is fixed."},
    {"CenterCropPad", CenterCropPad},
    {"Tile", Tile},
    {"Trilu", Trilu},
};

}  // namespace

ValueRef ops::Concat(GraphBuilder& graph, Values parts, int axis) {
  ExpectSameType(parts);
  const ValueRef first = parts[0];
  Shape shape = first->shape;
  for (const ValueRef& part : parts) {
    const bool same_rank = RankOf(part) == RankOf(first);
    graph.Require(
        same_rank ? AllEqual(With(part->shape, axis, 0), With(first->shape, axis, 0)) : Bool(false),
        "cannot join {} and {} along axis {}", {first->shape, part->shape, axis});
    for (size_t other = 0; other < shape.size(); ++other) {
      if (AsInteger(part->shape[other])) shape[other] = part->shape[other];
    }
  }
  std::erase_if(parts, [&](const ValueRef& part) { return IsInteger(part->shape[axis], 0); });
  if (parts.size() <= 1) return parts.empty() ? first : parts[0];
  for (ValueRef& part : parts)
    part = Conform(graph, part, With(shape, axis, part->shape[axis]), "a part");

  Definition op(graph, "concat", {{"axis", axis}}, parts);
  std::vector<Stage> stages;
  shape[axis] = 0;
  for (int index = 0; index < parts.size(); ++index) {
    Stage& stage = stages.emplace_back(Map(parts[index]->shape, [&](const Exprs& at) {
      return IsHalf(first->dtype) ? Unwidened(op.input(index)(at)) : op.input(index)(at);
    }));
    stage.at[axis] = stage.at[axis] + shape[axis];
    shape[axis] = graph.Dimension(shape[axis] + parts[index]->shape[axis]);
  }
  return op.Finish(first->dtype, shape, stages);
}

ValueRef ops::Pad(GraphBuilder& graph, const ValueRef& x, const Exprs& pads, const ValueRef& fill,
                  const std::string& mode) {
  ExpectSameType({x, fill});
  if (Same(pads, Exprs(pads.size(), 0))) return x;
  const bool constant = mode == "constant";
  ValueRef y = Padded(graph, constant ? Values{x, fill} : Values{x}, pads, mode);
  const Expr value = KnownElement(fill, 0);
  const std::optional<Dims> amounts = AsDims(pads);
  if (constant && value.defined() && Same(value, Cast(x->dtype, 0)) && amounts &&
      std::ranges::min(*amounts) >= 0) {
    Note(y).unpadded = x;
    Note(y).padding.assign(amounts->begin(), amounts->begin() + RankOf(x));
  }
  return y;
}

std::span<const Primitive> RearrangingPrimitives() { return kPrimitives; }
std::span<const Operator> RearrangingOperators() { return kOperators; }

}  // namespace tunesmith
