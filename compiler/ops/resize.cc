// Resampling. Tables say where each output position reads, and with what weights, so every mode
// runs as the same two kinds of look-up. The tables fold into constants unless a size depends on
// the data.

#include <algorithm>
#include <cmath>

#include "compiler/graph/refusals.h"
#include "compiler/ops/numbers.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/resize_tables.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

using ResizedAxes = std::vector<ResizedAxis>;

ValueRef PickNearest(GraphBuilder& graph, const ValueRef& x, const ResizedAxes& axes,
                     const Sampling& sampling) {
  Values inputs = {x};
  Shape shape = x->shape;
  Dims resized;
  for (const ResizedAxis& axis : axes) {
    const ResizeTables tables(sampling, axis);
    inputs.push_back(tables.Nearest(graph, tables.Centres(graph)));
    shape[axis.index] = axis.to;
    resized.push_back(axis.index);
  }
  return ops::Invoke(graph, "resample", inputs, {{"axes", resized}}, {shape});
}

ValueRef Interpolate(GraphBuilder& graph, const ValueRef& x, const ResizedAxis& axis,
                     const Sampling& sampling) {
  const ResizeTables tables(sampling, axis);
  const ValueRef centres = tables.Centres(graph);
  const ValueRef sources = tables.Sources(graph, centres);
  const ValueRef raw = tables.Weights(graph, centres);
  const ValueRef weights = ops::Div(graph, raw, ops::ReduceSum(graph, raw, {false, true}));
  return ops::Invoke(graph, "interpolate", {x, sources, ops::Convert(graph, weights, x->dtype)},
                     {{"axis", axis.index}}, {With(x->shape, axis.index, axis.to)});
}

ValueRef FillOutsideCrop(GraphBuilder& graph, const ValueRef& y, const ResizedAxis& axis,
                         const Sampling& sampling) {
  const ResizeTables tables(sampling, axis);
  const ValueRef inside = tables.Inside(graph, tables.Centres(graph));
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
    const ValueRef size =
        ops::Invoke(graph, "scaled_size", {ops::Sizes(graph, {axes[i].from})}, {{"scale", scale}});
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
  const Sampling sampling{call.Choice("mode", Sampling::Modes()),
                          call.Choice("coordinate_transformation_mode", Sampling::Coordinates()),
                          call.Choice("nearest_mode", Sampling::Roundings()),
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
