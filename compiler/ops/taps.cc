#include "compiler/ops/taps.h"

#include "compiler/ops/elementwise.h"
#include "compiler/ops/formulas.h"

namespace tunesmith {
namespace {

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

OpAttributes AttributesOf(const RoiBins& bins) {
  return {Flag("roi"),
          {"size", bins.size},
          {"bins", bins.count},
          {"scale", bins.scale},
          {"half_pixel", bins.half_pixel},
          {"average", bins.average},
          {"ratio", bins.ratio}};
}

RoiBins ReadBins(Invocation& op) {
  return {op.Size("size"),       op.Size("bins"),    op.Float("scale"),
          op.Bool("half_pixel"), op.Bool("average"), op.Int("ratio")};
}

Expr InImage(const RoiBins& bins, const Expr& x) {
  return x * bins.scale - (bins.half_pixel ? 0.5 : 0);
}

TapRule ReadRule(Invocation& op) {
  const std::string kind = op.OneOf({"linear", "grid", "roi"});
  op.ExpectInputs(kind == "roi" ? 5 : 2);
  if (kind != "grid") return kind == "roi" ? ReadBins(op).Taps() : LinearTaps();
  const int64_t count = Fixed(op.Input(1, 1)->shape[0]);
  if (count != 1 && count != 2 && count != 4) Refuse("it has {} taps", count);
  return GridTaps(op.Size("size"), op.Choice("padding", GridPaddings()), op.Bool("corners"),
                  static_cast<int>(count));
}

Expr SamplesInBin(const Expr& width) { return Cast(DType::kI64, Ceil(width)); }

ValueRef DefineWindowPositions(Invocation& op) {
  const Dims kernel = op.Ints("kernel");
  const Window window = ReadWindow(op, kernel, kernel.size());
  const auto rank = static_cast<int>(kernel.size());
  return WindowPositions(op.graph, window, op.Axis("axis", rank), op.WantedShape(1 + rank),
                         op.Type("to", DType::kF32));
}

// Each point's coordinates from -1 to 1, the last axis first, and then a one.
ValueRef DefineUnitGrid(Invocation& op) {
  const bool corners = op.Bool("corners");
  const DType dtype = op.Type("to", DType::kF32);
  const Shape& shape = op.wanted.shape;
  const int64_t rank = std::ssize(shape) - 1;
  return op.Define(0).Finish(Map(shape, [&](const Exprs& at) {
    Expr coordinate = Cast(dtype, 1);
    for (int64_t axis = 0; axis < rank; ++axis) {
      const Expr along = Cast(dtype, 2 * at[axis] + (corners ? 0 : 1)) /
                             Cast(dtype, corners ? Max(shape[axis] - 1, 1) : shape[axis]) -
                         1;
      coordinate = Select(Equal(at.back(), rank - 1 - axis), along, coordinate);
    }
    return coordinate;
  }));
}

// Takes an image, the item of that for each of the result's, and indices and weights for each axis.
template <Reducer kReducer>
ValueRef DefineSample(Invocation& op) {
  ExpectRankAtLeast(op.Input(0), 3);
  const int rank = RankOf(op.Input(0)) - 2;
  Shape taps;
  for (int axis = 0; axis < rank; ++axis) {
    ExpectRankAtLeast(op.IndexInput(2 + 2 * axis), 1);
    taps.push_back(op.Input(2 + 2 * axis)->shape.back());
  }
  if (op.wanted.shape.size() < 2) Refuse("its result needs items and channels");
  Definition node = op.Define(2 + 2 * rank);
  node.compute().layout = Layout::kChannelsLast;
  return node.Finish(
      Reduce(op.wanted.shape, kReducer, taps, [&](const Exprs& at, const Exprs& tap) {
        Exprs source = {node.input(1)({at[0]}), at[1]};
        Expr weight = 1;
        for (int axis = 0; axis < rank; ++axis) {
          const Exprs entry = Concatenate({Spliced(at, 1, 1, {}), {tap[axis]}});
          source.push_back(node.input(2 + 2 * axis).Broadcast(entry));
          weight = weight * node.input(3 + 2 * axis).Broadcast(entry);
        }
        return node.input(0).Padded(source, 0) * weight;
      }));
}

constexpr Primitive kPrimitives[] = {
    {"tap_indices", [](Invocation& op) { return ReadRule(op).Indices(op.graph, op.inputs); }},
    {"tap_weights", [](Invocation& op) { return ReadRule(op).Weights(op.graph, op.inputs); }},
    {"bin_width",
     [](Invocation& op) { return ReadBins(op).Widths(op.graph, op.Input(0), op.Input(1)); }},
    {"bin_samples", Abrupt<SamplesInBin>},
    {"window_positions", DefineWindowPositions},
    {"unit_grid", DefineUnitGrid},
    {"sample", DefineSample<Reducer::kSum>},
    {"sample_max", DefineSample<Reducer::kMax>},
};

}  // namespace

ValueRef TapRule::Indices(GraphBuilder& graph, const Values& inputs) const {
  return ops::Elementwise(graph, "tap_indices", attributes, inputs, 0,
                          [&](const Exprs& e) { return formula(e).index; });
}

ValueRef TapRule::Weights(GraphBuilder& graph, const Values& inputs) const {
  return ops::Elementwise(graph, "tap_weights", attributes, inputs, 0,
                          [&](const Exprs& e) { return formula(e).weight; });
}

TapRule LinearTaps() {
  return {{Flag("linear")}, [](const Exprs& e) { return Around(e[0], e[1], 2); }};
}

std::vector<std::string> GridPaddings() { return {"zeros", "border", "reflection"}; }

TapRule GridTaps(const Expr& size, const std::string& padding, bool corners, int count) {
  const auto formula = [=](const Exprs& e) {
    const Expr length = Cast(e[0].dtype(), size);
    Tap tap = Around(corners ? (e[0] + 1) / 2 * (length - 1) : ((e[0] + 1) * length - 1) / 2, e[1],
                     count);
    if (padding == "border") tap.index = Clamp(tap.index, 0, size - 1);
    if (padding == "reflection") tap.index = Reflected(tap.index, size, corners);
    return tap;
  };
  return {{Flag("grid"), {"size", size}, {"padding", padding}, {"corners", corners}}, formula};
}

ValueRef RoiBins::Widths(GraphBuilder& graph, const ValueRef& starts, const ValueRef& ends) const {
  return ops::Elementwise(graph, "bin_width", AttributesOf(*this), {starts, ends}, 0,
                          [&](const Exprs& e) {
                            const Expr length = InImage(*this, e[1]) - InImage(*this, e[0]);
                            return (half_pixel ? length : Max(length, 1)) / count;
                          });
}

TapRule RoiBins::Taps() const {
  const auto formula = [*this](const Exprs& e) {
    const auto real = [&](const Expr& integer) { return Cast(e[0].dtype(), integer); };
    const Expr samples = Max(e[2], 1);
    // A repeat of the last sample does not change a maximum.
    const Expr position = InImage(*this, e[0]) + real(e[3]) * e[1] +
                          (real(Min(e[4] / 2, samples - 1)) + 0.5) * e[1] / real(samples);
    const Expr counted = And(Less(average ? e[4] / 2 : 0, e[2]),
                             And(LessEqual(-1, position), LessEqual(position, real(size))));
    const Tap tap = Around(Clamp(position, 0, real(size - 1)), e[4] % 2, 2);
    return Tap{tap.index, Select(counted, average ? tap.weight / real(samples) : tap.weight, 0)};
  };
  return {AttributesOf(*this), formula};
}

ValueRef WindowPositions(GraphBuilder& graph, const Window& window, int axis, const Shape& shape,
                         DType dtype) {
  OpAttributes attributes =
      OpAttributes{{"axis", axis}, {"kernel", window.kernel, OpAttribute::Spelling::kBracketed}} +
      window.Attributes();
  if (dtype != DType::kF32) attributes.Add({"to", dtype});
  return Definition(graph, "window_positions", attributes, {})
      .Finish(Map(shape, [&](const Exprs& at) {
        return Cast(dtype,
                    window.Source(Sublist(at, 1), Unravel(at[0], ToShape(window.kernel)))[axis]);
      }));
}

std::span<const Primitive> SamplingPrimitives() { return kPrimitives; }

}  // namespace tunesmith
