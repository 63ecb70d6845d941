// Operators that only show a tensor's elements in another way. Most need no kernel.

#include <algorithm>

#include "compiler/expr/size.h"
#include "compiler/graph/refusals.h"
#include "compiler/ops/basic.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shape_rules.h"

namespace tunesmith {
namespace {

Values Dropout(Call& call) {
  for (const char* name : {"ratio", "seed", "is_test"}) call.Ignore(name);
  const auto is_zero = [&](size_t index) {
    return call.ConstantInput(index).ToVector<double>() == std::vector{0.0};
  };
  if (call.OptionalInput(2) && !is_zero(2) && !(call.OptionalInput(1) && is_zero(1))) {
    RefuseUnsupported("it is in training mode; export the model for inference");
  }
  const ValueRef x = call.Input(0);
  if (!call.Wants(1)) return {x};
  const DType dtype = call.opset < 10 ? x->dtype : DType::kBool;
  return {x, ops::Invoke(call.graph, "ones_like", {x}, {{"to", dtype}})};
}

// A size in the new shape that is computed at run time is taken as it is, where ONNX lets a 0 copy
// a dimension and a -1 stand for the rest. Only a size that could be negative gets the full rule.
Shape NewShape(GraphBuilder& graph, const Shape& old, const Exprs& wanted, bool allow_zero) {
  constexpr char kMessage[] = "cannot reshape {} to {}";
  Shape shape = wanted;
  Shape rest = old;  // What is copied cancels, and so may be empty.
  Exprs given;
  Expr open = 0;
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    Expr& dim = shape[axis];
    const bool copies =
        !allow_zero && (IsInteger(dim, 0) || (RangeOf(dim).min < 0 && axis < old.size()));
    graph.Require(And(LessEqual(-1, dim), Bool(!copies || axis < old.size())), kMessage,
                  {old, wanted});
    open = open + Select(Less(dim, 0), 1, 0);
    if (copies && IsInteger(dim, 0)) {
      dim = std::exchange(rest[axis], 1);
      continue;
    }
    if (copies) dim = Select(Equal(dim, 0), old[axis], dim);
    given.push_back(graph.Dimension(Select(Less(dim, 0), 1, dim)));
  }
  graph.Require(LessEqual(open, 1), kMessage, {old, wanted});
  const Expr known = CheckedProduct(given);
  const Expr remaining = ExactQuotient(Product(rest), known).value_or(Product(rest) / known);
  for (Expr& dim : shape) dim = graph.Dimension(Select(Less(dim, 0), remaining, dim));
  graph.Require(Equal(CheckedProduct(shape), Product(old)), kMessage, {old, wanted});
  return shape;
}

Values Reshape(Call& call) {
  const ValueRef x = call.Input(0);
  return {ops::Reshape(call.graph, x,
                       NewShape(call.graph, x->shape, call.SizesInput(1), call.Flag("allowzero")))};
}

Values Flatten(Call& call) {
  const ValueRef x = call.Input(0);
  const int64_t stated = call.Int("axis", 1);
  const int axis = stated == RankOf(x) ? RankOf(x) : NormalizeAxis(stated, RankOf(x));
  return {ops::Reshape(call.graph, x,
                       {Product(Sublist(x->shape, 0, axis)), Product(Sublist(x->shape, axis))})};
}

Values Squeeze(Call& call) {
  const ValueRef x = call.Input(0);
  const Dims listed = call.Integers("axes", 13, 1).value_or(Dims());
  AxisSet axes = ToAxisSet(listed, RankOf(x));
  for (int axis = 0; axis < RankOf(x); ++axis) {
    if (listed.empty()) axes[axis] = Fixed(x->shape[axis]) == 1;
    if (axes[axis])
      call.graph.Require(Equal(x->shape[axis], 1), "cannot squeeze axis {} of {}",
                         {axis, x->shape});
  }
  return {ops::Reshape(call.graph, x, Without(axes, x->shape))};
}

Values Unsqueeze(Call& call) {
  const ValueRef x = call.Input(0);
  const std::optional<Dims> listed = call.Integers("axes", 13, 1);
  if (!listed) Refuse("it has no axes");
  AxisSet kept = ToAxisSet(*listed, RankOf(x) + static_cast<int>(listed->size()));
  kept.flip();
  return {ops::Reshape(call.graph, x, Replace(kept, Shape(kept.size(), 1), x->shape))};
}

Values Transpose(Call& call) {
  const ValueRef x = call.Input(0);
  const Dims axes = AllAxes(RankOf(x));
  const Dims permutation = call.Find<Dims>("perm").value_or(Dims(axes.rbegin(), axes.rend()));
  if (!std::ranges::is_permutation(permutation, axes)) {
    Refuse("{} is no permutation of the axes of {}", ToString(permutation), ToString(x->shape));
  }
  return {ops::Transpose(call.graph, x, permutation)};
}

Values Expand(Call& call) {
  const ValueRef x = call.Input(0);
  return {ops::Expand(call.graph, x, ops::Broadcast(call.graph, x->shape, call.ShapeInput(1)))};
}

Values Slice(Call& call) {
  const ValueRef x = call.Input(0);
  const std::optional<Exprs> starts = call.Sizes("starts", 10, 1);
  const std::optional<Exprs> ends = call.Sizes("ends", 10, 2);
  if (!starts || !ends) Refuse("it needs both starts and ends");
  const Dims axes = call.Integers("axes", 10, 3).value_or(AllAxes(starts->size()));
  const Dims steps = call.OptionalInput(4) ? call.IntegerInput(4) : Dims(axes.size(), 1);
  if (ends->size() != starts->size() || axes.size() != starts->size() ||
      steps.size() != starts->size()) {
    Refuse("its starts, ends, axes and steps differ in length");
  }
  ToAxisSet(axes, RankOf(x));

  Shape shape = x->shape;
  Exprs first(shape.size(), 0);
  Dims step(shape.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) Refuse("a step is zero");
    const int axis = NormalizeAxis(axes[i], RankOf(x));
    const Expr size = shape[axis];
    if (IsInteger(size, 0)) continue;
    const bool forward = steps[i] > 0;
    // Clamping comes first, so that adding the size cannot overflow.
    const auto place = [&](const Expr& index, int64_t low) {
      const Expr near = Canonical(Clamp(index, -size - 1, size));
      return Canonical(
          Clamp(Select(Less(index, 0), near + size, near), low, forward ? size : size - 1));
    };
    const int64_t longest = std::clamp<int64_t>(RangeOf(size).max, 1, kMaxElements);
    step[axis] = std::clamp(steps[i], -longest, longest);
    first[axis] = place((*starts)[i], 0);
    if (!IsShort(first[axis])) first[axis] = call.graph.Dimension(Max(first[axis], 0));
    const Expr distance = place((*ends)[i], forward ? 0 : -1) - first[axis];
    const int64_t stride = std::abs(step[axis]);
    shape[axis] = call.graph.Dimension(
        (Clamp(forward ? distance : -distance, 0, size) + (stride - 1)) / stride);
  }
  return {ops::Slice(call.graph, x, first, step, shape)};
}

Values Split(Call& call) {
  const ValueRef x = call.Input(0);
  const int axis = NormalizeAxis(call.Int("axis", 0), RankOf(x));
  const Expr size = x->shape[axis];
  const auto parts = static_cast<int64_t>(call.output_count());
  Exprs sizes = call.Sizes("split", 13, 1).value_or(Exprs());
  if (sizes.empty() && parts > 0) {
    sizes.assign(parts, (size + (parts - 1)) / parts);
    if (call.opset >= 18) sizes.back() = size - sizes[0] * (parts - 1);
  }
  if (parts == 0 || call.Int("num_outputs", parts) != parts || sizes.size() != parts)
    Refuse("it has the wrong number of outputs");
  return ops::Split(call.graph, x, axis, sizes);
}

// Moves blocks of pixels out of the channels, or into them.
Values MoveBlocks(Call& call, bool to_space) {
  const ValueRef x = call.Input(0);
  const int64_t block = call.Required<int64_t>("blocksize");
  const bool depth_first = call.Choice("mode", {"DCR", "CRD"}) == "DCR";
  ExpectRank(x, 4);
  if (block < 1 || block > INT16_MAX) Refuse("its blocksize is {}", block);
  const Shape& d = x->shape;
  call.graph.Require(Equal(to_space ? d[1] % (block * block) : d[2] % block + d[3] % block, 0),
                     "{} does not divide into blocks of {}", {d, block});
  const auto rearrange = [&](const Shape& split, const Dims& order, const Shape& joined) {
    const ValueRef moved = ops::Transpose(call.graph, ops::Reshape(call.graph, x, split), order);
    return Values{ops::Reshape(call.graph, moved, joined)};
  };
  if (!to_space) {
    return rearrange({d[0], d[1], d[2] / block, block, d[3] / block, block},
                     depth_first ? Dims{0, 3, 5, 1, 2, 4} : Dims{0, 1, 3, 5, 2, 4},
                     {d[0], d[1] * block * block, d[2] / block, d[3] / block});
  }
  const Expr channels = d[1] / (block * block);
  const Shape joined = {d[0], channels, d[2] * block, d[3] * block};
  return depth_first
             ? rearrange({d[0], block, block, channels, d[2], d[3]}, {0, 3, 4, 1, 5, 2}, joined)
             : rearrange({d[0], channels, block, block, d[2], d[3]}, {0, 1, 4, 2, 5, 3}, joined);
}

constexpr Operator kOperators[] = {
    {"Identity", [](Call& call) { return Values{call.AnyInput(0)}; }},
    {"Dropout", Dropout, "Not in training mode, unless `ratio` is fixed at 0."},
    {"Reshape", Reshape},
    {"Flatten", Flatten},
    {"Squeeze", Squeeze, "`axes` is fixed."},
    {"Unsqueeze", Unsqueeze, "`axes` is fixed."},
    {"Transpose", Transpose},
    {"Expand", Expand},
    {"Slice", Slice, "`axes` and `steps` are fixed."},
    {"Split", Split},
    {"DepthToSpace", [](Call& call) { return MoveBlocks(call, true); }},
    {"SpaceToDepth", [](Call& call) { return MoveBlocks(call, false); }},
};

}  // namespace

std::span<const Operator> ViewOperators() { return kOperators; }

}  // namespace tunesmith
