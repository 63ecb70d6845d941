// Resampling. Where each output position reads, and with what weights, is worked out at compile
// time, so every mode runs as the same two kinds of table look-up.

#include <algorithm>
#include <cmath>

#include "compiler/ops/operators.h"
#include "compiler/ops/shape_rules.h"

namespace tunesmith {
namespace {

struct ResizedAxis {
  int64_t from;
  int64_t to;
  double scale;
};

struct Sampling {
  std::string mode;
  std::string coordinates = "asymmetric";
  std::string rounding = "floor";
  double cubic_a = -0.75;
  bool antialias = false;
  bool exclude_outside = false;

  // Where output position `i` lies in the input.
  double Source(const ResizedAxis& axis, int64_t i) const {
    const auto x = static_cast<double>(i);
    const auto from = static_cast<double>(axis.from);
    const auto to = static_cast<double>(axis.to);
    if (coordinates == "asymmetric") return x / axis.scale;
    if (coordinates == "align_corners") return axis.to == 1 ? 0 : x * (from - 1) / (to - 1);
    if (coordinates == "tf_half_pixel_for_nn") return (x + 0.5) / axis.scale;
    if (coordinates == "pytorch_half_pixel" && axis.to == 1) return 0;
    const double shift = coordinates == "half_pixel_symmetric" ? (from - to / axis.scale) / 2 : 0;
    return shift + (x + 0.5) / axis.scale - 0.5;
  }

  int64_t Nearest(const ResizedAxis& axis, int64_t i) const {
    // A scale such as 7/3 is inexact, which must not tip a whole or half position over.
    const double x = std::round(Source(axis, i) * 0x1p26) * 0x1p-26;
    double nearest = rounding == "floor" ? std::floor(x) : std::ceil(x);
    if (rounding == "round_prefer_floor") nearest = std::ceil(x - 0.5);
    if (rounding == "round_prefer_ceil") nearest = std::floor(x + 0.5);
    return std::clamp<int64_t>(std::llround(nearest), 0, axis.from - 1);
  }

  double Weight(double distance) const {
    const double d = std::abs(distance);
    if (mode == "linear") return std::max(0.0, 1 - d);
    if (d <= 1) return ((cubic_a + 2) * d - (cubic_a + 3)) * d * d + 1;
    return d < 2 ? cubic_a * (((d - 5) * d + 8) * d - 4) : 0;
  }
};

// The model's tables are in range, but those that a measurement makes up may not be.
Expr InRange(const Expr& index, const ResizedAxis& axis) { return Min(index, axis.from - 1); }

ValueRef PickNearest(GraphBuilder& graph, const ValueRef& x, const std::map<int, ResizedAxis>& axes,
                     const Sampling& sampling) {
  Values inputs = {x};
  Shape shape = x->shape;
  AxisSet resized(shape.size());
  for (const auto& [index, axis] : axes) {
    Dims sources(axis.to);
    for (int64_t i = 0; i < axis.to; ++i) sources[i] = sampling.Nearest(axis, i);
    inputs.push_back(NewConstant(Tensor::Of(DType::kI64, {axis.to}, sources)));
    shape[index] = axis.to;
    resized[index] = true;
  }
  Definition op(graph, "resample", "axes=" + ToString(resized), inputs);
  return op.Finish(Map(shape, [&](Exprs at) {
    int table = 0;
    for (const auto& [index, axis] : axes)
      at[index] = InRange(op.input(++table)({at[index]}), axis);
    return op.input(0)(at);
  }));
}

ValueRef Interpolate(GraphBuilder& graph, const ValueRef& x, int index, const ResizedAxis& axis,
                     const Sampling& sampling) {
  const double stretch = sampling.antialias ? std::max(1.0, 1 / axis.scale) : 1;
  const auto reach = static_cast<int64_t>(std::ceil((sampling.mode == "linear" ? 1 : 2) * stretch));
  const Dims table = {axis.to, 2 * reach};
  Dims sources;
  std::vector<double> weights;
  for (int64_t i = 0; i < axis.to; ++i) {
    const double centre = sampling.Source(axis, i);
    const int64_t first = static_cast<int64_t>(std::floor(centre)) + 1 - reach;
    double sum = 0;
    for (int64_t source = first; source < first + 2 * reach; ++source) {
      sources.push_back(std::clamp<int64_t>(source, 0, axis.from - 1));
      const bool excluded = sampling.exclude_outside && sources.back() != source;
      sum += weights.emplace_back(
          excluded ? 0 : sampling.Weight((static_cast<double>(source) - centre) / stretch));
    }
    std::for_each(weights.end() - 2 * reach, weights.end(), [&](double& weight) { weight /= sum; });
  }

  Definition op(graph, "interpolate", fmt::format("axis={}", index),
                {x, NewConstant(Tensor::Of(DType::kI64, table, sources)),
                 NewConstant(Tensor::Of(x->dtype, table, weights))});
  Shape shape = x->shape;
  shape[index] = axis.to;
  return op.Finish(Reduce(shape, Reducer::kSum, {2 * reach}, [&](Exprs at, const Exprs& tap) {
    const Exprs entry = {at[index], tap[0]};
    at[index] = InRange(op.input(1)(entry), axis);
    return op.input(0)(at) * op.input(2)(entry);
  }));
}

// By axis. Exactly one of `scales` and `sizes` has an item for each of `listed`.
std::map<int, ResizedAxis> ResizedAxes(const ValueRef& x, const Dims& listed,
                                       std::vector<double> scales, const Dims& sizes,
                                       const std::string& aspect) {
  if (scales.size() + sizes.size() != listed.size() || (!scales.empty() && !sizes.empty())) {
    Refuse("it needs either a scale or a size for each axis");
  }
  const auto size_of = [&](size_t i) {
    return static_cast<double>(Fixed(x->shape[NormalizeAxis(listed[i], RankOf(x))]));
  };
  for (size_t i = 0; i < sizes.size(); ++i)
    scales.push_back(static_cast<double>(sizes[i]) / size_of(i));
  const bool keeps_aspect = !sizes.empty() && aspect != "stretch";
  if (keeps_aspect)
    std::ranges::fill(scales,
                      aspect == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));

  std::map<int, ResizedAxis> axes;
  for (size_t i = 0; i < listed.size(); ++i) {
    if (scales[i] == 1) continue;
    // Exporters mean the product in float32: 10 * 0.7f is 7 there, and just under in float64.
    const double exact = size_of(i) * scales[i];
    const double size = sizes.empty() ? std::floor(static_cast<float>(exact)) : std::round(exact);
    if (!(size >= 1 && size <= 1 << 24))
      Refuse("it resizes axis {} of {} to {}", listed[i], ToString(x->shape), size);
    axes[NormalizeAxis(listed[i], RankOf(x))] = {static_cast<int64_t>(size_of(i)),
                                                 static_cast<int64_t>(size), scales[i]};
  }
  return axes;
}

Values Resample(Call& call, const std::map<int, ResizedAxis>& axes, const Sampling& sampling) {
  if (axes.empty()) return {call.Input(0)};
  if (sampling.mode == "nearest") return {PickNearest(call.graph, call.Input(0), axes, sampling)};
  ValueRef x = call.FloatInput(0);
  for (const auto& [index, axis] : axes) x = Interpolate(call.graph, x, index, axis, sampling);
  return {x};
}

Values Upsample(Call& call) {
  const ValueRef x = call.Input(0);
  std::vector<double> scales;
  if (call.opset < 7) {
    scales = {1, 1, call.Required<float>("height_scale"), call.Required<float>("width_scale")};
  } else if (call.opset < 9) {
    std::ranges::copy(call.Required<std::vector<float>>("scales"), std::back_inserter(scales));
  } else {
    scales = call.ConstantInput(1).ToVector<double>();
  }
  const bool nearest = call.Choice("mode", {"nearest", "linear", "bilinear"}) == "nearest";
  return Resample(call, ResizedAxes(x, AllAxes(RankOf(x)), scales, {}, ""),
                  {nearest ? "nearest" : "linear"});
}

Values Resize(Call& call) {
  if (call.opset < 11) return Upsample(call);
  const ValueRef x = call.Input(0);
  call.Ignore("extrapolation_value");  // It concerns only cropping, which is refused below.
  const Sampling sampling{
      call.Choice("mode", {"nearest", "linear", "cubic"}),
      call.Choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn"}),
      call.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      call.Float("cubic_coeff_a", -0.75F),
      call.Flag("antialias"),
      call.Flag("exclude_outside")};
  const Dims listed = call.Find<Dims>("axes").value_or(AllAxes(RankOf(x)));
  ToAxisSet(listed, RankOf(x));
  return Resample(
      call,
      ResizedAxes(
          x, listed,
          call.OptionalInput(2) ? call.ConstantInput(2).ToVector<double>() : std::vector<double>(),
          call.OptionalInput(3) ? call.IntegerInput(3) : Dims(),
          call.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})),
      sampling);
}

constexpr Operator kOperators[] = {{"Resize", Resize}, {"Upsample", Upsample}};

}  // namespace

std::span<const Operator> ResizeOperators() { return kOperators; }

}  // namespace tunesmith
