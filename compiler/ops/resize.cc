// Resampling. Tables say where each output position reads, and with what weights, so every mode
// runs as the same two kinds of look-up. The tables fold into constants unless a size depends on
// the data.

#include <algorithm>
#include <cmath>

#include "compiler/graph/refusals.h"
#include "compiler/ops/formulas.h"
#include "compiler/ops/numbers.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

constexpr char kCrop[] = "tf_crop_and_resize";

Expr Real(const Expr& x) { return Cast(DType::kF64, x); }

struct ResizedAxis {
  int index;
  Expr from;
  Expr to;
  Expr scale;
  Values crop;  // Its start and its end, from 0 to 1.
};
using ResizedAxes = std::vector<ResizedAxis>;

struct Sampling {
  std::string mode;
  std::string coordinates = "asymmetric";
  std::string rounding = "floor";
  double cubic_a = -0.75;
  bool antialias = false;
  bool exclude_outside = false;
  float outside = 0;
  bool shrinking_rounds_up = false;  // As Resize did in opset 10, which had no `nearest_mode`.

  bool RoundsUp(const ResizedAxis& axis) const {
    return shrinking_rounds_up && IsInteger(Less(axis.scale, 1), 1);
  }

  // 6 / 1.2f is 5 in float32, as exporters mean it, and just under in float64: another neighbour.
  Expr Unscaled(const ResizedAxis& axis, const Expr& x) const {
    return mode == "nearest" ? Real(Cast(DType::kF32, x / axis.scale)) : x / axis.scale;
  }

  // Where an output position lies in the input.
  Expr Source(const ResizedAxis& axis, const Expr& x, const Exprs& crop) const {
    const Expr last = Real(axis.from - 1);
    const Expr single = Equal(axis.to, 1);
    if (coordinates == kCrop) {
      return Select(single, (crop[0] + crop[1]) * 0.5 * last,
                    crop[0] * last + x * (crop[1] - crop[0]) * last / Real(axis.to - 1));
    }
    if (coordinates == "asymmetric") return Unscaled(axis, x);
    if (coordinates == "align_corners") return Select(single, 0, x * last / Real(axis.to - 1));
    if (coordinates == "tf_half_pixel_for_nn") return Unscaled(axis, x + 0.5);
    const Expr centre = Unscaled(axis, x + 0.5) - 0.5;
    if (coordinates == "pytorch_half_pixel") return Select(single, 0, centre);
    return coordinates == "half_pixel"
               ? centre
               : centre + (Real(axis.from) - Real(axis.to) / axis.scale) / 2;
  }

  Expr Nearest(const ResizedAxis& axis, const Expr& x) const {
    constexpr double kHalf = 0.5 + 1e-6;  // 9 / 1.2f misses its tie even in float32.
    if (RoundsUp(axis)) return Ceil(x);
    if (rounding == "round_prefer_floor") return Ceil(x - kHalf);
    if (rounding == "round_prefer_ceil") return Floor(x + kHalf);
    return rounding == "floor" ? Floor(x) : Ceil(x);
  }

  // What tells one table from another.
  OpAttributes Attributes(const ResizedAxis& axis) const {
    return {Flag(mode),          Flag(coordinates),        Flag(RoundsUp(axis) ? "ceil" : rounding),
            {"a", cubic_a},      {"antialias", antialias}, {"exclude_outside", exclude_outside},
            {"from", axis.from}, {"scale", axis.scale}};
  }
};

// A scale such as 7/3 is inexact, which must not tip a whole or half position over.
Expr Snapped(const Expr& position) { return Round(position * 0x1p26) * 0x1p-26; }

Expr IndexAt(const Expr& position, const ResizedAxis& axis) {
  return Clamp(Cast(DType::kI64, position), 0, axis.from - 1);
}

ValueRef Centres(GraphBuilder& graph, const ResizedAxis& axis, const Sampling& sampling) {
  graph.Require(Or(Less(0, axis.from), Equal(axis.to, 0)), "it resizes an empty axis");
  Definition op(graph, "resize_centres", sampling.Attributes(axis), axis.crop);
  Exprs crop;
  for (int index = 0; index < axis.crop.size(); ++index) crop.push_back(Real(op.input(index)({})));
  return op.Finish(
      Map({axis.to}, [&](const Exprs& at) { return sampling.Source(axis, Real(at[0]), crop); }));
}

ValueRef PickNearest(GraphBuilder& graph, const ValueRef& x, const ResizedAxes& axes,
                     const Sampling& sampling) {
  Values inputs = {x};
  Shape shape = x->shape;
  AxisSet resized(shape.size());
  for (const ResizedAxis& axis : axes) {
    inputs.push_back(
        ops::Elementwise(graph, "resize_nearest", sampling.Attributes(axis),
                         {Centres(graph, axis, sampling)}, 0, [&](const Exprs& centre) {
                           return IndexAt(sampling.Nearest(axis, Snapped(centre[0])), axis);
                         }));
    shape[axis.index] = axis.to;
    resized[axis.index] = true;
  }
  Definition op(graph, "resample", {{"axes", Listed(resized)}}, inputs);
  return op.Finish(Map(shape, [&](Exprs at) {
    int table = 0;
    for (const ResizedAxis& axis : axes)
      at[axis.index] = InRange(op.input(++table)({at[axis.index]}), axis.from);
    return op.input(0)(at);
  }));
}

ValueRef Interpolate(GraphBuilder& graph, const ValueRef& x, const ResizedAxis& axis,
                     const Sampling& sampling) {
  const bool linear = sampling.mode == "linear";
  const Expr stretch = sampling.antialias ? Max(1 / axis.scale, 1) : Real(1);
  const int64_t reach = Fixed(Cast(DType::kI64, Ceil(stretch * (linear ? 1 : 2))));
  const Shape table = {axis.to, CheckedProduct({2, reach})};
  const ValueRef centres = Centres(graph, axis, sampling);
  const Access centre(1, *centres);
  const auto position = [&](const Exprs& at) {
    return Floor(centre({at[0]})) + Real(at[1] + 1 - reach);
  };
  const ValueRef sources =
      Definition(graph, "resize_sources", sampling.Attributes(axis), {centres})
          .Finish(Map(table, [&](const Exprs& at) { return IndexAt(position(at), axis); }));
  const ValueRef raw =
      Definition(graph, "resize_weights", sampling.Attributes(axis), {centres})
          .Finish(Map(table, [&](const Exprs& at) {
            const Expr distance = (position(at) - centre({at[0]})) / stretch;
            const Expr counts = Or(Bool(!sampling.exclude_outside),
                                   Equal(Real(IndexAt(position(at), axis)), position(at)));
            return Select(counts,
                          linear ? LinearWeight(distance) : CubicWeight(distance, sampling.cubic_a),
                          0);
          }));
  const ValueRef weights = ops::Div(graph, raw, ops::ReduceSum(graph, raw, {false, true}));

  Definition op(graph, "interpolate", {{"axis", axis.index}},
                {x, sources, ops::Convert(graph, weights, x->dtype)});
  return op.Finish(
      Reduce(With(x->shape, axis.index, axis.to), Reducer::kSum, {table[1]},
             [&](const Exprs& at, const Exprs& tap) {
               const Exprs entry = {at[axis.index], tap[0]};
               return op.input(0)(With(at, axis.index, InRange(op.input(1)(entry), axis.from))) *
                      op.input(2)(entry);
             }));
}

ValueRef FillOutsideCrop(GraphBuilder& graph, const ValueRef& y, const ResizedAxis& axis,
                         const Sampling& sampling) {
  const ValueRef inside =
      ops::Elementwise(graph, "resize_inside", sampling.Attributes(axis),
                       {Centres(graph, axis, sampling)}, 0, [&](const Exprs& centre) {
                         return And(LessEqual(0, Snapped(centre[0])),
                                    LessEqual(Snapped(centre[0]), Real(axis.from - 1)));
                       });
  return ops::Where(graph,
                    ops::Reshape(graph, inside, With(Shape(RankOf(y), 1), axis.index, axis.to)), y,
                    ops::ToNearest(graph, ops::Number(DType::kF64, sampling.outside), y->dtype));
}

Values Resample(Call& call, ResizedAxes axes, const Sampling& sampling) {
  std::erase_if(axes, [](const ResizedAxis& axis) {
    const auto is_at = [&](size_t end) {
      return axis.crop[end]->constant &&
             axis.crop[end]->constant->ToVector<double>()[0] == static_cast<double>(end);
    };
    return (Same(axis.scale, Real(1)) || Same(axis.scale, Real(axis.from) / Real(axis.from))) &&
           (axis.crop.empty() || (is_at(0) && is_at(1)));
  });
  std::ranges::sort(axes, {}, &ResizedAxis::index);
  if (axes.empty()) return {call.Input(0)};
  const bool nearest = sampling.mode == "nearest";
  const ValueRef x = call.Input(0);
  ValueRef y = nearest ? PickNearest(call.graph, x, axes, sampling) : ops::ToReal(call.graph, x);
  for (const ResizedAxis& axis : axes) {
    if (!nearest) y = Interpolate(call.graph, y, axis, sampling);
  }
  for (const ResizedAxis& axis : axes) {
    if (!axis.crop.empty()) y = FillOutsideCrop(call.graph, y, axis, sampling);
  }
  return {ops::ToNearest(call.graph, y, x->dtype)};
}

// The listed axes, as they are.
ResizedAxes AxesOf(const ValueRef& x, const Dims& listed, size_t given) {
  ToAxisSet(listed, RankOf(x));
  if (given != listed.size()) Refuse("it needs either a scale or a size for each axis");
  ResizedAxes axes;
  for (const int64_t axis : listed) {
    const int index = NormalizeAxis(axis, RankOf(x));
    axes.push_back({index, x->shape[index]});
  }
  return axes;
}

ResizedAxes ByScales(GraphBuilder& graph, const ValueRef& x, const Dims& listed,
                     const std::vector<double>& scales) {
  ResizedAxes axes = AxesOf(x, listed, scales.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const double scale = scales[i];
    if (!(scale > 0 && scale <= 1 << 20)) Refuse("a scale is {}", scale);
    axes[i].scale = Real(scale);
    if (scale == std::floor(scale)) {
      axes[i].to = graph.Dimension(axes[i].from * static_cast<int64_t>(scale));
      continue;
    }
    // Exporters mean the product in float32: 10 * 0.7f is 7 there, and just under in float64.
    const ValueRef size =
        ops::Elementwise(graph, "scaled_size", {{"scale", scale}},
                         {ops::Sizes(graph, {axes[i].from})}, 0, [&](const Exprs& from) {
                           return Cast(DType::kI64, Cast(DType::kF32, Real(from[0]) * scale));
                         });
    axes[i].to = graph.Dimension(graph.Element(size, 0));
  }
  return axes;
}

ResizedAxes BySizes(const ValueRef& x, const Dims& listed, const Shape& sizes,
                    const std::string& aspect) {
  ResizedAxes axes = AxesOf(x, listed, sizes.size());
  Expr common;
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].to = sizes[i];
    const Expr scale = axes[i].scale = Real(sizes[i]) / Real(axes[i].from);
    common = i == 0 ? scale : (aspect == "not_larger" ? Min(common, scale) : Max(common, scale));
  }
  if (aspect == "stretch") return axes;
  for (ResizedAxis& axis : axes) {
    axis.scale = common;
    axis.to = Fixed(Cast(DType::kI64, Floor(Real(axis.from) * common + 0.5)));
  }
  return axes;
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
  return Resample(call, ByScales(call.graph, x, AllAxes(RankOf(x)), scales),
                  {.mode = nearest ? "nearest" : "linear", .shrinking_rounds_up = nearest});
}

void AddCrop(Call& call, ResizedAxes& axes) {
  const ValueRef region = ops::Conform(call.graph, call.FloatInput(1), {2 * axes.size()}, "roi");
  for (size_t i = 0; i < 2 * axes.size(); ++i)
    axes[i % axes.size()].crop.push_back(ops::Pick(call.graph, region, 0, i));
}

// ONNX's text puts the far corner at the whole size, and its test cases at the fractional one.
void RefuseFractionalCorners(const ResizedAxes& axes) {
  for (const ResizedAxis& axis : axes) {
    if (IsInteger(Less(1e-3, Real(axis.from) * axis.scale - Real(axis.to)), 1) &&
        AsInteger(axis.to) > 1) {
      RefuseUnsupported(
          "align_corners is ambiguous for a scale that gives axis {} a fractional size; export it "
          "with sizes",
          axis.index);
    }
  }
}

Values Resize(Call& call) {
  if (call.opset < 11) return Upsample(call);
  const ValueRef x = call.Input(0);
  const Sampling sampling{
      call.Choice("mode", {"nearest", "linear", "cubic"}),
      call.Choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", kCrop}),
      call.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      call.Float("cubic_coeff_a", -0.75F),
      call.Flag("antialias"),
      call.Flag("exclude_outside"),
      call.Float("extrapolation_value", 0)};
  const Dims listed = call.Find<Dims>("axes").value_or(AllAxes(RankOf(x)));
  const std::string aspect =
      call.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const auto given = [&](size_t index) {
    return call.OptionalInput(index) && !IsInteger(Product(call.Input(index)->shape), 0);
  };
  if (given(2) == given(3)) Refuse("it needs either a scale or a size for each axis");
  if (given(2) && sampling.coordinates == kCrop)
    RefuseUnsupported("{} is supported with sizes, not scales", kCrop);

  ResizedAxes axes;
  if (given(2)) {
    axes = ByScales(call.graph, x, listed, call.ConstantInput(2).ToVector<double>());
    if (sampling.coordinates == "align_corners") RefuseFractionalCorners(axes);
  } else if (aspect == "stretch" && !sampling.antialias) {
    axes = BySizes(x, listed, call.ShapeInput(3), aspect);
  } else {
    const Dims sizes = call.IntegerInput(3);
    CheckedElementCount(sizes);
    axes = BySizes(x, listed, ToShape(sizes), aspect);
  }
  if (sampling.coordinates == kCrop) AddCrop(call, axes);
  return Resample(call, axes, sampling);
}

constexpr Operator kOperators[] = {
    {"Resize", Resize,
     "`scales` is fixed, and so is `sizes` with `antialias` or a kept aspect ratio. Cropping takes "
     "`sizes`. So does `align_corners`, unless the scaled sizes are whole."},
    {"Upsample", Upsample, "`scales` is fixed."},
};

}  // namespace

std::span<const Operator> ResizeOperators() { return kOperators; }

}  // namespace tunesmith
