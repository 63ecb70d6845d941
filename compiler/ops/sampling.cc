// Operators that read an image at positions that other tensors give.

#include "compiler/ops/formulas.h"
#include "compiler/ops/numbers.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"
#include "compiler/ops/window.h"

namespace tunesmith {
namespace {

// Where the samples read along one axis of the image, and with what weights. Both have the axes of
// the samples, then one for the taps. A tap outside the image reads zero.
struct Taps {
  ValueRef indices;
  ValueRef weights;
};

struct Tap {
  Expr index;
  Expr weight;
};

// `formula` gets an element of each input, then the tap's number.
Taps MakeTaps(GraphBuilder& graph, const OpAttributes& attributes, Values inputs, const Expr& count,
              const std::function<Tap(const Exprs&)>& formula) {
  for (ValueRef& input : inputs) input = ops::InsertAxis(graph, input, RankOf(input));
  inputs.push_back(ops::Positions(graph, count));
  return {ops::Elementwise(graph, "tap_indices", attributes, inputs, 0,
                           [&](const Exprs& e) { return formula(e).index; }),
          ops::Elementwise(graph, "tap_weights", attributes, inputs, 0,
                           [&](const Exprs& e) { return formula(e).weight; })};
}

// `samples` is the shape of the result without its channels, which come second. `items` has the
// item of `x` for each along the first axis.
ValueRef Sample(GraphBuilder& graph, const ValueRef& x, const ValueRef& items,
                const std::vector<Taps>& axes, const Shape& samples,
                Reducer reducer = Reducer::kSum) {
  Values inputs = {x, items};
  Shape taps;
  for (const auto& [indices, weights] : axes) {
    ExpectSameType({x, weights});
    inputs.insert(inputs.end(), {indices, weights});
    taps.push_back(indices->shape.back());
  }
  Definition op(graph, reducer == Reducer::kSum ? "sample" : "sample_max", {}, inputs);
  op.compute().layout = Layout::kChannelsLast;
  return op.Finish(Reduce(Spliced(samples, 1, 0, {x->shape[1]}), reducer, taps,
                          [&](const Exprs& at, const Exprs& tap) {
                            Exprs source = {op.input(1)({at[0]}), at[1]};
                            Expr weight = 1;
                            for (int axis = 0; axis < axes.size(); ++axis) {
                              const Exprs entry = Concatenate({Spliced(at, 1, 1, {}), {tap[axis]}});
                              source.push_back(op.input(2 + 2 * axis).Broadcast(entry));
                              weight = weight * op.input(3 + 2 * axis).Broadcast(entry);
                            }
                            return op.input(0).Padded(source, 0) * weight;
                          }));
}

// One of the 1, 2 or 4 taps around a position.
Tap Around(const Expr& anywhere, const Expr& tap, int count) {
  const Expr position = Clamp(anywhere, -0x1p30, 0x1p30);
  if (count == 1) return {Cast(DType::kI64, Round(position)), Cast(position.dtype(), 1)};
  const Expr offset = tap - (count / 2 - 1);
  const Expr distance = position - Floor(position) - Cast(position.dtype(), offset);
  return {Cast(DType::kI64, Floor(position)) + offset,
          count == 2 ? LinearWeight(distance) : CubicWeight(distance, -0.75)};
}

// The mirror is at the centre of the outer elements, or at their edge.
Expr Reflected(const Expr& index, const Expr& size, bool at_centre) {
  const Expr period = Max(at_centre ? 2 * size - 2 : 2 * size, 1);
  const Expr phase = FloorRemainder(index, period);
  return Select(Less(phase, size), phase, period - phase - (at_centre ? 0 : 1));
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
  const std::string padding = call.Choice("padding_mode", {"zeros", "border", "reflection"});
  const bool corners = call.Flag("align_corners");
  const int count = mode == "nearest" ? 1 : (mode.ends_with("linear") ? 2 : 4);

  std::vector<Taps> axes;
  for (int axis = 0; axis < rank; ++axis) {
    const Expr size = x->shape[2 + axis];
    const OpAttributes attributes = {
        Flag("grid"), {"size", size}, {"padding", padding}, {"corners", corners}};
    axes.push_back(MakeTaps(graph, attributes, {ops::Pick(graph, grid, rank + 1, rank - 1 - axis)},
                            count, [&](const Exprs& e) {
                              const Expr length = Cast(x->dtype, size);
                              Tap tap = Around(corners ? (e[0] + 1) / 2 * (length - 1)
                                                       : ((e[0] + 1) * length - 1) / 2,
                                               e[1], count);
                              if (padding == "border") tap.index = Clamp(tap.index, 0, size - 1);
                              if (padding == "reflection")
                                tap.index = Reflected(tap.index, size, corners);
                              return tap;
                            }));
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
  const bool corners = call.Flag("align_corners");
  // Each point's coordinates from -1 to 1, the last axis first, and then a one.
  const ValueRef points =
      Definition(graph, "unit_grid", {{"corners", corners}}, {})
          .Finish(Map(Concatenate({image, {rank + 1}}), [&](const Exprs& at) {
            Expr coordinate = Cast(theta->dtype, 1);
            for (int64_t axis = 0; axis < rank; ++axis) {
              const Expr along =
                  Cast(theta->dtype, 2 * at[axis] + (corners ? 0 : 1)) /
                      Cast(theta->dtype, corners ? Max(image[axis] - 1, 1) : image[axis]) -
                  1;
              coordinate = Select(Equal(at.back(), rank - 1 - axis), along, coordinate);
            }
            return coordinate;
          }));
  const ValueRef grid =
      ops::MatMul(graph, ops::Reshape(graph, points, {Product(image), rank + 1}), theta, true);
  return {ops::Reshape(graph, grid, Concatenate({{theta->shape[0]}, image, {rank}}))};
}

struct RoiPooling {
  float scale;
  bool half_pixel;
  bool average;
  int64_t ratio;  // Samples in a bin along each axis, or 0 for one at each element.

  // The taps of the bins of `regions` along one axis of an image. Every region gets as many as the
  // largest needs.
  Taps Along(GraphBuilder& graph, const ValueRef& regions, int axis, const Expr& size,
             int64_t bins) const {
    const OpAttributes attributes = {Flag("roi"),
                                     {"size", size},
                                     {"bins", bins},
                                     {"scale", scale},
                                     {"half_pixel", half_pixel},
                                     {"average", average},
                                     {"ratio", ratio}};
    const auto edge = [&](int column) {
      return ops::Reshape(graph, ops::Pick(graph, regions, 1, column), {regions->shape[0], 1, 1});
    };
    const auto start = [&](const Expr& x) { return x * scale - (half_pixel ? 0.5 : 0); };
    const ValueRef first = edge(1 - axis);
    const ValueRef width = ops::Elementwise(graph, "bin_width", attributes, {first, edge(3 - axis)},
                                            0, [&](const Exprs& e) {
                                              const Expr length = start(e[1]) - start(e[0]);
                                              return (half_pixel ? length : Max(length, 1)) / bins;
                                            });
    const ValueRef counts =
        ratio > 0 ? ops::Sizes(graph, {ratio})
                  : ops::Elementwise(graph, "bin_samples", {}, {width}, 0,
                                     [](const Exprs& e) { return Cast(DType::kI64, Ceil(e[0])); });
    const Expr most = graph.Dimension(
        Max(graph.Element(ops::ReduceMax(graph, counts, AxesFrom(0, RankOf(counts))), 0), 1));
    const ValueRef bin = ops::Reshape(graph, ops::Positions(graph, bins), With({1, 1}, axis, bins));
    return MakeTaps(graph, attributes, {first, width, counts, bin}, 2 * most, [&](const Exprs& e) {
      const auto real = [&](const Expr& integer) { return Cast(e[0].dtype(), integer); };
      const Expr count = Max(e[2], 1);
      // A repeat of the last sample does not change a maximum.
      const Expr position = start(e[0]) + real(e[3]) * e[1] +
                            (real(Min(e[4] / 2, count - 1)) + 0.5) * e[1] / real(count);
      const Expr counted = And(Less(average ? e[4] / 2 : 0, e[2]),
                               And(LessEqual(-1, position), LessEqual(position, real(size))));
      const Tap tap = Around(Clamp(position, 0, real(size - 1)), e[4] % 2, 2);
      return Tap{tap.index, Select(counted, average ? tap.weight / real(count) : tap.weight, 0)};
    });
  }
};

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
  const RoiPooling pooling{call.Float("spatial_scale", 1), coordinates == "half_pixel",
                           call.Choice("mode", {"avg", "max"}) == "avg",
                           call.Int("sampling_ratio", 0)};
  const Dims bins = {call.Int("output_height", 1), call.Int("output_width", 1)};
  CheckedElementCount(bins);
  std::vector<Taps> axes;
  for (const int axis : {0, 1})
    axes.push_back(pooling.Along(graph, regions, axis, x->shape[2 + axis], bins[axis]));
  return {Sample(graph, x, items, axes, {count, bins[0], bins[1]},
                 pooling.average ? Reducer::kSum : Reducer::kMax)};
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
    const OpAttributes attributes =
        OpAttributes{{"axis", axis}, {"kernel", kernel, OpAttribute::Spelling::kBracketed}} +
        window.Attributes();
    const ValueRef regular =
        Definition(graph, "window_positions", attributes, {})
            .Finish(Map(Sublist(samples, 1), [&](const Exprs& at) {
              return Cast(offsets->dtype,
                          window.Source(Sublist(at, 1), Unravel(at[0], ToShape(kernel)))[axis]);
            }));
    axes.push_back(MakeTaps(graph, {Flag("linear")},
                            {ops::Add(graph, ops::Pick(graph, offsets, 2, axis), regular)}, 2,
                            [](const Exprs& e) { return Around(e[0], e[1], 2); }));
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
