#include "compiler/ops/resize_tables.h"

#include "compiler/ops/formulas.h"

namespace tunesmith {
namespace {

// A scale such as 7/3 is inexact, which must not tip a whole or half position over.
Expr Snapped(const Expr& position) { return Round(position * 0x1p26) * 0x1p-26; }

Expr Rounded(const Expr& x, const std::string& rounding) {
  constexpr double kHalf = 0.5 + 1e-6;  // 9 / 1.2f misses its tie even in float32.
  if (rounding == "round_prefer_floor") return Ceil(x - kHalf);
  if (rounding == "round_prefer_ceil") return Floor(x + kHalf);
  return rounding == "floor" ? Floor(x) : Ceil(x);
}

ResizeTables ReadTables(Invocation& op, const Expr& length, Values crop = {}) {
  Sampling sampling{op.OneOf(Sampling::Modes()),
                    op.OneOf(Sampling::Coordinates()),
                    op.OneOf(Sampling::Roundings()),
                    op.Real("a"),
                    op.Bool("antialias"),
                    op.Bool("exclude_outside")};
  return {std::move(sampling),
          {0, op.Size("from"), length, Real(op.Real("scale")), std::move(crop)}};
}

ValueRef DefineCentres(Invocation& op) {
  op.ExpectInputs(op.given.Has(kCrop) ? 2 : 0);
  return ReadTables(op, op.WantedShape(1)[0], op.inputs).Centres(op.graph);
}

template <ValueRef (ResizeTables::*kTable)(GraphBuilder&, const ValueRef&) const>
ValueRef FromCentres(Invocation& op) {
  const ValueRef& centres = op.Input(0, 1);
  return (ReadTables(op, centres->shape[0]).*kTable)(op.graph, centres);
}

// Takes a table of positions for each of its axes.
ValueRef DefineResample(Invocation& op) {
  const ValueRef& x = op.Input(0);
  const Dims axes = Listed(op.Axes(RankOf(x)));
  Definition node = op.Define(1 + axes.size());
  return node.Finish(Map(op.WantedShape(RankOf(x)), [&](Exprs at) {
    int table = 0;
    for (const int64_t axis : axes)
      at[axis] = InRange(node.input(++table)({at[axis]}), x->shape[axis]);
    return node.input(0)(at);
  }));
}

ValueRef DefineInterpolate(Invocation& op) {
  const ValueRef& x = op.Input(0);
  const int axis = op.Axis("axis", RankOf(x));
  Definition node = op.Define(3);
  return node.Finish(
      Reduce(op.WantedShape(RankOf(x)), Reducer::kSum, {op.Input(1, 2)->shape[1]},
             [&](const Exprs& at, const Exprs& tap) {
               const Exprs entry = {at[axis], tap[0]};
               return node.input(0)(With(at, axis, InRange(node.input(1)(entry), x->shape[axis]))) *
                      node.input(2)(entry);
             }));
}

// Exporters mean the product in float32: 10 * 0.7f is 7 there, and just under in float64.
ValueRef DefineScaledSize(Invocation& op) {
  const double scale = op.Real("scale");
  return op.Elementwise(1, 0, [&](const Exprs& from) {
    return Cast(DType::kI64, Cast(DType::kF32, Real(from[0]) * scale));
  });
}

constexpr Primitive kPrimitives[] = {
    {"resize_centres", DefineCentres},
    {"resize_nearest", FromCentres<&ResizeTables::Nearest>},
    {"resize_inside", FromCentres<&ResizeTables::Inside>},
    {"resize_sources", FromCentres<&ResizeTables::Sources>},
    {"resize_weights", FromCentres<&ResizeTables::Weights>},
    {"resample", DefineResample},
    {"interpolate", DefineInterpolate},
    {"scaled_size", DefineScaledSize},
};

}  // namespace

std::vector<std::string> Sampling::Modes() { return {"nearest", "linear", "cubic"}; }

std::vector<std::string> Sampling::Coordinates() {
  return {"half_pixel",
          "half_pixel_symmetric",
          "pytorch_half_pixel",
          "align_corners",
          "asymmetric",
          "tf_half_pixel_for_nn",
          kCrop};
}

std::vector<std::string> Sampling::Roundings() {
  return {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"};
}

ResizeTables::ResizeTables(Sampling sampling, ResizedAxis axis)
    : sampling_(std::move(sampling)), axis_(std::move(axis)) {
  if (sampling_.shrinking_rounds_up && IsInteger(Less(axis_.scale, 1), 1))
    sampling_.rounding = "ceil";
}

// What tells one table from another.
OpAttributes ResizeTables::Attributes() const {
  return {Flag(sampling_.mode),
          Flag(sampling_.coordinates),
          Flag(sampling_.rounding),
          {"a", sampling_.cubic_a},
          {"antialias", sampling_.antialias},
          {"exclude_outside", sampling_.exclude_outside},
          {"from", axis_.from},
          {"scale", axis_.scale}};
}

Expr ResizeTables::Source(const Expr& x, const Exprs& crop) const {
  // 6 / 1.2f is 5 in float32, as exporters mean it, and just under in float64: another neighbour.
  const auto unscaled = [&](const Expr& position) {
    const Expr exact = position / axis_.scale;
    return sampling_.mode == "nearest" ? Real(Cast(DType::kF32, exact)) : exact;
  };
  const std::string& coordinates = sampling_.coordinates;
  const Expr last = Real(axis_.from - 1);
  const Expr single = Equal(axis_.to, 1);
  if (coordinates == kCrop) {
    return Select(single, (crop[0] + crop[1]) * 0.5 * last,
                  crop[0] * last + x * (crop[1] - crop[0]) * last / Real(axis_.to - 1));
  }
  if (coordinates == "asymmetric") return unscaled(x);
  if (coordinates == "align_corners") return Select(single, 0, x * last / Real(axis_.to - 1));
  if (coordinates == "tf_half_pixel_for_nn") return unscaled(x + 0.5);
  const Expr centre = unscaled(x + 0.5) - 0.5;
  if (coordinates == "pytorch_half_pixel") return Select(single, 0, centre);
  return coordinates == "half_pixel"
             ? centre
             : centre + (Real(axis_.from) - Real(axis_.to) / axis_.scale) / 2;
}

Expr ResizeTables::IndexAt(const Expr& position) const {
  return Clamp(Cast(DType::kI64, position), 0, axis_.from - 1);
}

Expr ResizeTables::Stretch() const {
  return sampling_.antialias ? Max(1 / axis_.scale, 1) : Real(1);
}

ValueRef ResizeTables::Centres(GraphBuilder& graph) const {
  graph.Require(Or(Less(0, axis_.from), Equal(axis_.to, 0)), "it resizes an empty axis");
  Definition op(graph, "resize_centres", Attributes(), axis_.crop);
  Exprs crop;
  for (int index = 0; index < axis_.crop.size(); ++index) crop.push_back(Real(op.input(index)({})));
  return op.Finish(Map({axis_.to}, [&](const Exprs& at) { return Source(Real(at[0]), crop); }));
}

ValueRef ResizeTables::Nearest(GraphBuilder& graph, const ValueRef& centres) const {
  return ops::Elementwise(graph, "resize_nearest", Attributes(), {centres}, 0, [&](const Exprs& e) {
    return IndexAt(Rounded(Snapped(e[0]), sampling_.rounding));
  });
}

ValueRef ResizeTables::Inside(GraphBuilder& graph, const ValueRef& centres) const {
  return ops::Elementwise(graph, "resize_inside", Attributes(), {centres}, 0, [&](const Exprs& e) {
    return And(LessEqual(0, Snapped(e[0])), LessEqual(Snapped(e[0]), Real(axis_.from - 1)));
  });
}

ValueRef ResizeTables::ByTap(GraphBuilder& graph, std::string name, const ValueRef& centres,
                             const std::function<Expr(const Expr&, const Expr&)>& entry) const {
  const int64_t reach =
      Fixed(Cast(DType::kI64, Ceil(Stretch() * (sampling_.mode == "linear" ? 1 : 2))));
  Definition op(graph, std::move(name), Attributes(), {centres});
  return op.Finish(Map({axis_.to, CheckedProduct({2, reach})}, [&](const Exprs& at) {
    const Expr centre = op.input(0)({at[0]});
    return entry(Floor(centre) + Real(at[1] + 1 - reach), centre);
  }));
}

ValueRef ResizeTables::Sources(GraphBuilder& graph, const ValueRef& centres) const {
  return ByTap(graph, "resize_sources", centres,
               [&](const Expr& position, const Expr&) { return IndexAt(position); });
}

ValueRef ResizeTables::Weights(GraphBuilder& graph, const ValueRef& centres) const {
  return ByTap(graph, "resize_weights", centres, [&](const Expr& position, const Expr& centre) {
    const Expr distance = (position - centre) / Stretch();
    const Expr counts =
        Or(Bool(!sampling_.exclude_outside), Equal(Real(IndexAt(position)), position));
    return Select(counts,
                  sampling_.mode == "linear" ? LinearWeight(distance)
                                             : CubicWeight(distance, sampling_.cubic_a),
                  0);
  });
}

std::span<const Primitive> ResizePrimitives() { return kPrimitives; }

}  // namespace tunesmith
