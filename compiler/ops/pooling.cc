// Pooling over a sliding window. Global pools are reductions.

#include "compiler/ops/operators.h"
#include "compiler/ops/shape_rules.h"
#include "compiler/ops/window.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// The taps of the window at `position` whose coordinate on `axis` is in [begin, end).
Expr TapsBetween(const Window& window, size_t axis, const Axis& position, int64_t begin,
                 int64_t end) {
  const Expr first = position.variable * window.strides[axis] - window.pads_before[axis];
  const std::optional<Interval> bounds = BoundsOf(first, {position});
  if (bounds->min >= begin && bounds->max + window.Reach(axis) <= end) return window.kernel[axis];
  const auto taps_below = [&](int64_t limit) {
    const int64_t dilation = window.dilations[axis];
    return Min((Max(limit - first, 0) + (dilation - 1)) / dilation, window.kernel[axis]);
  };
  return taps_below(end) - taps_below(begin);
}

Values Pool(Call& call, const ValueRef& x, bool average) {
  ExpectRankAtLeast(x, 3);
  const Dims input = Fixed(Sublist(x->shape, 2));
  Window window = ReadWindow(call, call.Required<Dims>("kernel_shape"), input.size());
  const Dims output = SlideOver(window, input, call.Flag("ceil_mode"));
  const bool count_pads = average && call.Flag("count_include_pad");
  const Reducer reducer = average ? Reducer::kSum : Reducer::kMax;

  Definition op(call.graph, average ? "average_pool" : "max_pool",
                fmt::format("kernel={} {}{}", Join(window.kernel, ","), window.Attributes(),
                            count_pads ? " count_pads" : ""),
                {x});
  op.node().layout = Node::Layout::kChannelsLast;
  const auto term = [&](const Exprs& at, const Exprs& tap) {
    return op.input(0).Padded(Concatenate({Sublist(at, 0, 2), window.Source(Sublist(at, 2), tap)}),
                              Identity(reducer, {x->dtype}));
  };
  const auto finish = [&](const Exprs& at, const Expr& total) {
    if (!average) return total;
    Expr count = 1;
    for (size_t axis = 0; axis < input.size(); ++axis) {
      count = count * TapsBetween(window, axis, {at[2 + axis], output[axis]},
                                  count_pads ? -window.pads_before[axis] : 0,
                                  input[axis] + (count_pads ? window.pads_after[axis] : 0));
    }
    return total / Cast(x->dtype, count);
  };
  return {op.Finish(Reduce(Concatenate({Sublist(x->shape, 0, 2), ToShape(output)}), reducer,
                           ToShape(window.kernel), term, finish))};
}

Values MaxPool(Call& call) {
  call.Ignore("storage_order");  // It concerns only the indices.
  return Pool(call, call.Input(0), false);
}

constexpr Operator kOperators[] = {
    {"MaxPool", MaxPool},
    {"AveragePool", [](Call& call) { return Pool(call, call.FloatInput(0), true); }},
};

}  // namespace

std::span<const Operator> PoolingOperators() { return kOperators; }

}  // namespace tunesmith
