// Operators that read an image at positions that other tensors give.

#include "compiler/ops/numbers.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"
#include "compiler/ops/taps.h"
#include "compiler/ops/window.h"

namespace tunesmith {
namespace {

// Where the samples read along one axis of the image, and with what weights. Both have the axes of
// the samples, then one for the taps. A tap outside the image reads zero.
struct Taps {
  ValueRef indices;
  ValueRef weights;
};

// The rule gets an element of each input, then the tap's number.
Taps MakeTaps(GraphBuilder& graph, const TapRule& rule, Values inputs, const Expr& count) {
  for (ValueRef& input : inputs) input = ops::InsertAxis(graph, input, RankOf(input));
  inputs.push_back(ops::Positions(graph, count));
  return {rule.Indices(graph, inputs), rule.Weights(graph, inputs)};
}

// `samples` is the shape of the result without its channels, which come second. `items` has the
// item of `x` for each along the first axis.
ValueRef Sample(GraphBuilder& graph, const ValueRef& x, const ValueRef& items,
                const std::vector<Taps>& axes, const Shape& samples, bool takes_max = false) {
  Values inputs = {x, items};
  for (const auto& [indices, weights] : axes) {
    ExpectSameType({x, weights});
    inputs.insert(inputs.end(), {indices, weights});
  }
  return ops::Invoke(graph, takes_max ? "sample_max" : "sample", inputs, {},
                     {Spliced(samples, 1, 0, {x->shape[1]})});
}

Values GridSample(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef x = ops::ToReal(graph, call.Input(0));
  ExpectRankAtLeast(x, 3);
  ExpectRank(call.FloatInput(1), RankOf(x));
  const int rank = RankOf(x) - 2;
  const Shape samples = With(Sublist(call.Input(1)->shape, 0, rank + 1), 0, x->shape[0]);
  const ValueRef grid = ops::Conform(graph, ops::Convert(graph, call.Input(1), x->dtype),
                                     Concatenate({samples, {rank}}), "the grid");
  const std::string mode =
      call.Choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string padding = call.Choice("padding_mode", GridPaddings());
  const bool corners = call.Flag("align_corners");
  const int count = mode == "nearest" ? 1 : (mode.ends_with("linear") ? 2 : 4);

  std::vector<Taps> axes;
  for (int axis = 0; axis < rank; ++axis) {
    axes.push_back(MakeTaps(graph, GridTaps(x->shape[2 + axis], padding, corners, count),
                            {ops::Pick(graph, grid, rank + 1, rank - 1 - axis)}, count));
  }
  const ValueRef y = Sample(graph, x, ops::Positions(graph, x->shape[0]), axes, samples);
  return {ops::Convert(graph, y, call.Input(0)->dtype)};
}

Values AffineGrid(Call& call) {
  GraphBuilder& graph = call.graph;
  const Shape size = call.ShapeInput(1);
  if (size.size() != 4 && size.size() != 5) Refuse("its size must have 4 or 5 dimensions");
  const Shape image = Sublist(size, 2);
  const int64_t rank = std::ssize(image);
  const ValueRef theta = ops::Conform(
      graph, call.FloatInput(0),
      With({1, rank, rank + 1}, 0, RankOf(call.Input(0)) > 0 ? call.Input(0)->shape[0] : 1),
      "theta");
  graph.Require(Equal(theta->shape[0], size[0]), "theta has {} items, and the size {}",
                {theta->shape[0], size[0]});
  const ValueRef points = ops::Invoke(
      graph, "unit_grid", {}, {{"corners", call.Flag("align_corners")}, {"to", theta->dtype}},
      {Concatenate({image, {rank + 1}})});
  const ValueRef grid =
      ops::MatMul(graph, ops::Reshape(graph, points, {Product(image), rank + 1}), theta, true);
  return {ops::Reshape(graph, grid, Concatenate({{theta->shape[0]}, image, {rank}}))};
}

// The taps of the bins of `regions` along one axis of an image. Every region gets as many as the
// largest needs.
Taps RoiTaps(GraphBuilder& graph, const RoiBins& bins, const ValueRef& regions, int axis) {
  const auto edge = [&](int column) {
    return ops::Reshape(graph, ops::Pick(graph, regions, 1, column), {regions->shape[0], 1, 1});
  };
  const ValueRef first = edge(1 - axis);
  const ValueRef width = bins.Widths(graph, first, edge(3 - axis));
  const ValueRef counts =
      bins.ratio > 0 ? ops::Sizes(graph, {bins.ratio}) : ops::Invoke(graph, "bin_samples", {width});
  const Expr most = graph.Dimension(
      Max(graph.Element(ops::ReduceMax(graph, counts, AxesFrom(0, RankOf(counts))), 0), 1));
  const ValueRef bin =
      ops::Reshape(graph, ops::Positions(graph, bins.count), With({1, 1}, axis, bins.count));
  return MakeTaps(graph, bins.Taps(), {first, width, counts, bin}, 2 * most);
}

Values RoiAlign(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef x = call.FloatInput(0);
  ExpectRank(x, 4);
  ExpectRank(call.FloatInput(1), 2);
  const Expr count = call.Input(1)->shape[0];
  const ValueRef regions = ops::Conform(graph, call.Input(1), {count, 4}, "rois");
  const ValueRef items =
      ops::RequireUpTo(graph, ops::Conform(graph, call.Input(2), {count}, "batch_indices"),
                       x->shape[0] - 1, "batch_indices");
  const std::string coordinates = call.Choice(
      "coordinate_transformation_mode",
      {call.opset < 16 ? "output_half_pixel" : "half_pixel", "half_pixel", "output_half_pixel"});
  RoiBins along{.scale = call.Float("spatial_scale", 1),
                .half_pixel = coordinates == "half_pixel",
                .average = call.Choice("mode", {"avg", "max"}) == "avg",
                .ratio = call.Int("sampling_ratio", 0)};
  const Dims bins = {call.Int("output_height", 1), call.Int("output_width", 1)};
  CheckedElementCount(bins);
  std::vector<Taps> axes;
  for (const int axis : {0, 1}) {
    along.size = x->shape[2 + axis];
    along.count = bins[axis];
    axes.push_back(RoiTaps(graph, along, regions, axis));
  }
  return {Sample(graph, x, items, axes, {count, bins[0], bins[1]}, !along.average)};
}

// Samples what lies under every tap of every window, and multiplies that by the weights.
Values DeformConv(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef x = call.FloatInput(0);
  const ValueRef weights = call.Input(1);
  ExpectRankAtLeast(x, 3);
  ExpectRank(weights, RankOf(x));
  const int rank = RankOf(x) - 2;
  const Dims kernel = Fixed(Sublist(weights->shape, 2));
  const int64_t channels = Fixed(x->shape[1]);
  const int64_t filters = Fixed(weights->shape[0]);
  const int64_t groups = call.Int("group", 1);
  const int64_t sets = call.Int("offset_group", 1);
  if (call.Find<Dims>("kernel_shape").value_or(kernel) != kernel || groups < 1 || sets < 1 ||
      std::max(groups, sets) > channels || channels % groups != 0 || filters % groups != 0 ||
      channels % sets != 0 || Fixed(weights->shape[1]) != channels / groups) {
    Refuse("the input {} and the weights {} do not fit its kernel_shape, group and offset_group",
           ToString(x->shape), ToString(weights->shape));
  }
  Window window = ReadWindow(call, kernel, rank);
  const Shape positions = SlideOver(graph, window, Sublist(x->shape, 2), false);
  const Expr items = x->shape[0];
  const Expr taps = Product(ToShape(kernel));
  const auto by_set = [&](size_t input, const Shape& inner, std::string_view what) {
    const ValueRef given =
        ops::Conform(graph, call.FloatInput(input),
                     Concatenate({{items, sets * Product(inner)}, positions}), what);
    return ops::Reshape(graph, given, Concatenate({{items * sets}, inner, positions}));
  };

  const ValueRef offsets = by_set(2, {taps, rank}, "the offsets");
  const Shape samples = Concatenate({{items * sets, taps}, positions});
  std::vector<Taps> axes;
  for (int axis = 0; axis < rank; ++axis) {
    const ValueRef regular =
        WindowPositions(graph, window, axis, Sublist(samples, 1), offsets->dtype);
    axes.push_back(MakeTaps(graph, LinearTaps(),
                            {ops::Add(graph, ops::Pick(graph, offsets, 2, axis), regular)}, 2));
  }
  const ValueRef image =
      ops::Reshape(graph, x, Spliced(x->shape, 0, 2, {items * sets, channels / sets}));
  ValueRef columns = Sample(graph, image, ops::Positions(graph, items * sets), axes, samples);
  if (call.OptionalInput(4)) columns = ops::Mul(graph, columns, by_set(4, {1, taps}, "the mask"));
  const Expr depth = channels / groups * taps;
  columns = ops::Reshape(graph, columns, {items, groups, depth, Product(positions)});
  const ValueRef product =
      ops::MatMul(graph, ops::Reshape(graph, weights, {groups, filters / groups, depth}), columns);
  const ValueRef y = ops::Reshape(graph, product, Concatenate({{items, filters}, positions}));
  return {call.OptionalInput(3)
              ? ops::Add(graph, y, ops::PerChannel(graph, call.Input(3), y, "the bias"))
              : y};
}

constexpr Operator kOperators[] = {
    {"GridSample", GridSample, "Numbers only."},
    {"AffineGrid", AffineGrid},
    {"RoiAlign", RoiAlign},
    {"DeformConv", DeformConv},
};

}  // namespace

std::span<const Operator> SamplingOperators() { return kOperators; }

}  // namespace tunesmith
