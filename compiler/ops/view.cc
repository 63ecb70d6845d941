// Operators that only show a tensor's elements in another way. Most need no kernel.

#include <algorithm>

#include "compiler/ops/basic.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shape_rules.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

Values Dropout(Call& call) {
  for (const char* name : {"ratio", "seed", "is_test"}) call.Ignore(name);
  if (call.OptionalInput(2) && call.IntegerInput(2) != Dims{0}) {
    Refuse("it is in training mode; export the model for inference");
  }
  const ValueRef x = call.Input(0);
  if (!call.Wants(1)) return {x};
  const DType dtype = call.opset < 10 ? x->dtype : DType::kBool;
  return {x, ops::Elementwise(call.graph, "ones_like", "", {x}, 1,
                              [&](const Exprs&) { return Cast(dtype, 1); })};
}

Values Reshape(Call& call) {
  const ValueRef x = call.Input(0);
  const Dims wanted = call.IntegerInput(1);
  const bool allow_zero = call.Flag("allowzero");
  const auto refuse = [&] {
    Refuse("cannot reshape {} to {}", ToString(x->shape), ToString(wanted));
  };
  if (std::ranges::count(wanted, -1) > 1) refuse();

  // Copied dimensions cancel, so they may depend on the data.
  Shape shape = ToShape(wanted);
  Shape rest = x->shape;
  Dims given;
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    if (wanted[axis] == 0 && !allow_zero) {
      if (axis >= rest.size()) refuse();
      shape[axis] = std::exchange(rest[axis], 1);
    } else if (wanted[axis] != -1) {
      given.push_back(wanted[axis]);
    }
  }
  const int64_t known = CheckedElementCount(given);
  const Expr elements = Product(rest);
  if (const auto open = std::ranges::find(wanted, -1); open != wanted.end()) {
    const bool factored = elements.op() == Op::kMul && AsInteger(elements.arg(1));
    if (known == 0 || Fixed((factored ? elements.arg(1) : elements) % known) != 0) refuse();
    shape[open - wanted.begin()] =
        factored ? elements.arg(0) * (elements.arg(1) / known) : elements / known;
  } else if (Fixed(elements) != known &&
             !(IsInteger(Product(shape), 0) && IsInteger(Product(x->shape), 0))) {
    refuse();
  }
  return {ops::Reshape(call.graph, x, shape)};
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
    if (axes[axis] && Fixed(x->shape[axis]) != 1) {
      Refuse("cannot squeeze axis {} of {}", axis, ToString(x->shape));
    }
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
  return {ops::Expand(call.graph, x, BroadcastShapes(x->shape, ToShape(call.IntegerInput(1))))};
}

Values Slice(Call& call) {
  const ValueRef x = call.Input(0);
  const std::optional<Dims> starts = call.Integers("starts", 10, 1);
  const std::optional<Dims> ends = call.Integers("ends", 10, 2);
  if (!starts || !ends) Refuse("it needs both starts and ends");
  const Dims axes = call.Integers("axes", 10, 3).value_or(AllAxes(starts->size()));
  const Dims steps = call.OptionalInput(4) ? call.IntegerInput(4) : Dims(axes.size(), 1);
  if (ends->size() != starts->size() || axes.size() != starts->size() ||
      steps.size() != starts->size()) {
    Refuse("its starts, ends, axes and steps differ in length");
  }
  ToAxisSet(axes, RankOf(x));

  Shape shape = x->shape;
  Dims first(shape.size(), 0);
  Dims step(shape.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) Refuse("a step is zero");
    const int axis = NormalizeAxis(axes[i], RankOf(x));
    const int64_t size = Fixed(shape[axis]);
    if (size == 0) continue;
    const bool forward = steps[i] > 0;
    const auto place = [&](int64_t index, int64_t low) {
      return std::clamp(index < 0 ? index + size : index, low, forward ? size : size - 1);
    };
    first[axis] = place((*starts)[i], 0);
    step[axis] = std::clamp(steps[i], -size, size);
    const int64_t distance = place((*ends)[i], forward ? 0 : -1) - first[axis];
    shape[axis] =
        CeilDiv(std::max<int64_t>(forward ? distance : -distance, 0), std::abs(step[axis]));
  }
  return {ops::Slice(call.graph, x, first, step, shape)};
}

Values Split(Call& call) {
  const ValueRef x = call.Input(0);
  const int axis = NormalizeAxis(call.Int("axis", 0), RankOf(x));
  const int64_t size = Fixed(x->shape[axis]);
  const auto parts = static_cast<int64_t>(call.output_count());
  if (parts == 0 || call.Int("num_outputs", parts) != parts)
    Refuse("it has the wrong number of outputs");
  Dims sizes = call.Integers("split", 13, 1).value_or(Dims());
  if (sizes.empty()) {
    sizes.assign(parts, CeilDiv(size, parts));
    if (call.opset >= 18) sizes.back() = size - sizes[0] * (parts - 1);
  }

  Values outputs;
  Dims first(x->shape.size(), 0);
  Shape shape = x->shape;
  for (const int64_t part : sizes) {
    if (part < 0 || part > size - first[axis]) break;
    shape[axis] = part;
    outputs.push_back(ops::Slice(call.graph, x, first, Dims(first.size(), 1), shape));
    first[axis] += part;
  }
  if (first[axis] != size || outputs.size() != parts || sizes.size() != parts) {
    Refuse("cannot split axis {} of {} into {} outputs of sizes {}", axis, ToString(x->shape),
           parts, ToString(sizes));
  }
  return outputs;
}

// Moves blocks of pixels out of the channels, or into them.
Values MoveBlocks(Call& call, bool to_space) {
  const ValueRef x = call.Input(0);
  const int64_t block = call.Required<int64_t>("blocksize");
  const bool depth_first = call.Choice("mode", {"DCR", "CRD"}) == "DCR";
  const Dims d = Fixed(x->shape);
  if (d.size() != 4 || block < 1 || block > INT32_MAX ||
      (to_space ? d[1] % (block * block) : d[2] % block + d[3] % block) != 0) {
    Refuse("{} does not divide into blocks of {}", ToString(d), block);
  }
  const auto rearrange = [&](const Shape& split, const Dims& order, const Shape& joined) {
    const ValueRef moved = ops::Transpose(call.graph, ops::Reshape(call.graph, x, split), order);
    return Values{ops::Reshape(call.graph, moved, joined)};
  };
  if (!to_space) {
    return rearrange({d[0], d[1], d[2] / block, block, d[3] / block, block},
                     depth_first ? Dims{0, 3, 5, 1, 2, 4} : Dims{0, 1, 3, 5, 2, 4},
                     {d[0], d[1] * block * block, d[2] / block, d[3] / block});
  }
  const int64_t channels = d[1] / (block * block);
  const Shape joined = {d[0], channels, d[2] * block, d[3] * block};
  return depth_first
             ? rearrange({d[0], block, block, channels, d[2], d[3]}, {0, 3, 4, 1, 5, 2}, joined)
             : rearrange({d[0], channels, block, block, d[2], d[3]}, {0, 1, 4, 2, 5, 3}, joined);
}

constexpr Operator kOperators[] = {
    {"Identity", [](Call& call) { return Values{call.Input(0)}; }},
    {"Dropout", Dropout},
    {"Reshape", Reshape},
    {"Flatten", Flatten},
    {"Squeeze", Squeeze},
    {"Unsqueeze", Unsqueeze},
    {"Transpose", Transpose},
    {"Expand", Expand},
    {"Slice", Slice},
    {"Split", Split},
    {"DepthToSpace", [](Call& call) { return MoveBlocks(call, true); }},
    {"SpaceToDepth", [](Call& call) { return MoveBlocks(call, false); }},
};

}  // namespace

std::span<const Operator> ViewOperators() { return kOperators; }

}  // namespace tunesmith
