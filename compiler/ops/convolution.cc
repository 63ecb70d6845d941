// Convolutions of any rank.

#include "compiler/ops/convolution.h"

#include <algorithm>

#include "compiler/expr/size.h"
#include "compiler/graph/facts.h"
#include "compiler/ops/basic.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shape_rules.h"
#include "compiler/ops/window.h"
#include "support/text.h"

namespace tunesmith {
namespace {

struct Convolution {
  ValueRef x;
  ValueRef weights;
  int64_t groups;
  Window window;

  OpAttributes Attributes() const { return window.Attributes() + OpAttributes{{"groups", groups}}; }
};

Dims KernelOf(const ValueRef& x, const ValueRef& weights) {
  ExpectSameType({x, weights});
  ExpectRankAtLeast(x, 3);
  if (RankOf(weights) != RankOf(x)) {
    Refuse("the input {} and the weights {} differ in rank", ToString(x->shape),
           ToString(weights->shape));
  }
  return Fixed(Sublist(weights->shape, 2));
}

int64_t CheckedGroups(int64_t groups, const ValueRef& weights) {
  if (groups < 1 || groups > kMaxElements || Fixed(weights->shape[0]) % groups != 0) {
    Refuse("the weights {} do not divide into {} groups", ToString(weights->shape), groups);
  }
  return groups;
}

Convolution ReadConvolution(Call& call, const ValueRef& x, const ValueRef& weights) {
  const Dims kernel = KernelOf(x, weights);
  if (const Dims stated = call.Find<Dims>("kernel_shape").value_or(kernel); stated != kernel) {
    Refuse("kernel_shape is {}, but the weights are {}", ToString(stated),
           ToString(weights->shape));
  }
  return {x, weights, CheckedGroups(call.Int("group", 1), weights),
          ReadWindow(call, kernel, kernel.size())};
}

Convolution ReadConvolution(Invocation& op) {
  const Dims kernel = KernelOf(op.Input(0), op.Input(1));
  return {op.Input(0), op.Input(1), CheckedGroups(op.Int("groups"), op.Input(1)),
          ReadWindow(op, kernel, kernel.size())};
}

void ExpectChannels(GraphBuilder& graph, Convolution& conv, int64_t channels) {
  graph.Require(Equal(conv.x->shape[1], channels),
                "the input {} has {} channels, but the weights {} in " +
                    Count(conv.groups, "group") + " take {}",
                {conv.x->shape, conv.x->shape[1], conv.weights->shape, channels});
  conv.x = ops::Conform(graph, conv.x, With(conv.x->shape, 1, channels), "the input");
}

// Exporters write uneven padding as a node of its own. Reading past its input spares that copy.
void AbsorbPadding(Convolution& conv) {
  const ValueRef inner = FactsOf(conv.x).unpadded;
  if (!inner || !Same(Sublist(inner->shape, 0, 2), Sublist(conv.x->shape, 0, 2))) return;
  for (size_t axis = 0; axis < conv.window.rank(); ++axis) {
    const int64_t before = FactsOf(conv.x).padding[2 + axis];
    conv.window.pads_before[axis] = conv.window.pads_before[axis] + before;
    conv.window.pads_after[axis] = Canonical(
        conv.window.pads_after[axis] + conv.x->shape[2 + axis] - inner->shape[2 + axis] - before);
  }
  conv.x = inner;
}

// Its spatial axes are the item, the group, the filter within the group, and the position.
ValueRef Convolved(GraphBuilder& graph, Convolution conv) {
  const int64_t filters = Fixed(conv.weights->shape[0]) / conv.groups;
  const int64_t channels = Fixed(conv.weights->shape[1]);
  ExpectChannels(graph, conv, Fixed(CheckedProduct({channels, conv.groups})));
  const Shape positions = SlideOver(graph, conv.window, Sublist(conv.x->shape, 2), false);
  AbsorbPadding(conv);
  const Expr items = conv.x->shape[0];

  Definition op(graph, "conv", conv.Attributes(), {conv.x, conv.weights});
  op.compute().layout = Layout::kChannelsLast;
  const auto filter = [&](const Exprs& at) { return at[1] * filters + at[2]; };
  Stage stage = Reduce(
      Concatenate({{items, conv.groups, filters}, positions}), Reducer::kSum,
      Sublist(conv.weights->shape, 1), [&](const Exprs& at, const Exprs& within) {
        const Exprs source = conv.window.Source(Sublist(at, 3), Sublist(within, 1));
        return op.input(0).Padded(Concatenate({{at[0], at[1] * channels + within[0]}, source}), 0) *
               op.input(1)(Concatenate({{filter(at)}, within}));
      });
  stage.at = Concatenate({{stage.at[0], filter(stage.at)}, Sublist(stage.at, 3)});
  const Shape shape = Concatenate({{items, conv.weights->shape[0]}, positions});
  return op.Finish(conv.x->dtype, shape, {stage});
}

Values AddBias(Call& call, const ValueRef& y) {
  const ValueRef bias = call.OptionalInput(2);
  return {bias ? ops::Add(call.graph, y, ops::PerChannel(call.graph, bias, y, "the bias")) : y};
}

Values Conv(Call& call) { return AddBias(call, Convolve(call, call.FloatInput(0), call.Input(1))); }

Shape TransposedOutput(Call& call, Window& window, const Shape& input) {
  const Dims extra = ReadSizes(call, "output_padding", window.rank(), 0);
  std::optional<Dims> wanted = call.Find<Dims>("output_shape");
  if (wanted && wanted->size() == window.rank() + 2)
    wanted->erase(wanted->begin(), wanted->begin() + 2);
  if (wanted && wanted->size() != window.rank()) Refuse("output_shape has the wrong rank");
  if (wanted) CheckedElementCount(*wanted);
  Shape output;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const Expr full = window.Covered(axis, input[axis]) + extra[axis];
    if (wanted || window.auto_pad.starts_with("SAME")) {
      output.push_back(wanted ? (*wanted)[axis] : input[axis] * window.strides[axis]);
      window.SplitPadding(axis, Max(full - output.back(), 0));
    } else {
      output.push_back(call.graph.Dimension(full - window.Padding(axis)));
    }
  }
  return output;
}

// The windows whose tap `tap` lands on `position`, or -1 on an axis where none does.
Exprs WindowsAt(const Window& window, const Exprs& position, const Exprs& tap) {
  Exprs windows;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const Expr start =
        position[axis] + window.pads_before[axis] - tap[axis] * window.dilations[axis];
    const int64_t stride = window.strides[axis];
    windows.push_back(Select(Equal(start % stride, 0), start / stride, -1));
  }
  return windows;
}

// Whether the windows lie edge to edge, and cover the output exactly.
bool TilesItsOutput(const Window& window, const Shape& input, const Shape& output) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (window.dilations[axis] != 1 || !IsInteger(window.pads_before[axis], 0) ||
        !SameSize(output[axis], input[axis] * window.strides[axis]))
      return false;
  }
  return window.kernel == window.strides;
}

// A matrix product gives what each input position adds through each tap. Then every output position
// sums the parts that land on it, unless just one does.
ValueRef ByParts(GraphBuilder& graph, const Convolution& conv, const Shape& output) {
  const Window& window = conv.window;
  const size_t rank = window.rank();
  const int64_t channels = Fixed(conv.weights->shape[0]) / conv.groups;
  const int64_t filters = Fixed(conv.weights->shape[1]);
  const Shape input = Sublist(conv.x->shape, 2);
  const Shape kernel = ToShape(window.kernel);
  const Expr items = conv.x->shape[0];
  const Shape shape = Concatenate({{items, CheckedProduct({conv.groups, filters})}, output});

  Definition op(graph, "conv_transpose", conv.Attributes(), {conv.x, conv.weights});
  op.compute().layout = Layout::kChannelsLast;
  Stage product =
      Reduce(Concatenate({{items, conv.groups}, input, kernel, {filters}}), Reducer::kSum,
             {channels}, [&](const Exprs& at, const Exprs& within) {
               const Expr channel = at[1] * channels + within[0];
               return op.input(0)(Concatenate({{at[0], channel}, Sublist(at, 2, 2 + rank)})) *
                      op.input(1)(
                          Concatenate({{channel, at.back()}, Sublist(at, 2 + rank, 2 + 2 * rank)}));
             });
  if (TilesItsOutput(window, input, output)) {
    const Exprs at = product.at;
    product.at =
        Concatenate({{at[0], at[1] * filters + at.back()},
                     window.Source(Sublist(at, 2, 2 + rank), Sublist(at, 2 + rank, 2 + 2 * rank))});
    return op.Finish(conv.x->dtype, shape, {product});
  }

  const Access parts = op.Temporary(product);
  Stage stage =
      Reduce(Concatenate({{items, conv.groups, filters}, output}), Reducer::kSum, kernel,
             [&](const Exprs& at, const Exprs& tap) {
               const Exprs source = WindowsAt(window, Sublist(at, 3), tap);
               return parts.Padded(Concatenate({{at[0], at[1]}, source, tap, {at[2]}}), 0);
             });
  stage.at =
      Concatenate({{stage.at[0], stage.at[1] * filters + stage.at[2]}, Sublist(stage.at, 3)});
  return op.Finish(conv.x->dtype, shape, {stage});
}

// Whether windows overlap, and every phase of the output is reached through equally many taps.
bool HasEqualPhases(const Convolution& conv) {
  const Window& window = conv.window;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (window.dilations[axis] != 1 || window.kernel[axis] % window.strides[axis] != 0)
      return false;
  }
  return conv.groups == 1 && conv.weights->constant && window.kernel != window.strides &&
         AsDims(conv.x->shape);
}

// The channels of `sums` hold all the phases of the result.
ValueRef Woven(GraphBuilder& graph, const ValueRef& sums, const Dims& strides, const Exprs& pads,
               const Shape& shape) {
  const Shape phases = ToShape(strides);
  bool overhangs = false;
  for (size_t axis = 0; axis < phases.size(); ++axis) {
    const Expr end = shape[2 + axis] + pads[axis];
    overhangs |= !IsInteger(Canonical(LessEqual(end, sums->shape[2 + axis] * phases[axis])), 1);
  }
  Definition op(graph, "weave", {{"strides", strides}, {"pads", pads}}, {sums});
  return op.Finish(Map(shape, [&](const Exprs& at) {
    Exprs phase;
    Exprs position;
    for (size_t axis = 0; axis < phases.size(); ++axis) {
      phase.push_back((at[2 + axis] + pads[axis]) % phases[axis]);
      position.push_back((at[2 + axis] + pads[axis]) / phases[axis]);
    }
    const Exprs source = Concatenate({{at[0], Ravel(phase, phases) * shape[1] + at[1]}, position});
    return overhangs ? op.input(0).Padded(source, 0) : op.input(0)(source);
  }));
}

// Each phase of the output is an ordinary convolution, which Winograd's method suits. One
// convolution makes them all, and they are then woven together.
ValueRef ByPhases(GraphBuilder& graph, const Convolution& conv, const Shape& output) {
  const Window& window = conv.window;
  const size_t rank = window.rank();
  const Expr filters = conv.weights->shape[1];
  const Shape phases = ToShape(window.strides);
  Window inner{.strides = Dims(rank, 1), .dilations = Dims(rank, 1), .auto_pad = "NOTSET"};
  for (size_t axis = 0; axis < rank; ++axis) {
    inner.kernel.push_back(window.kernel[axis] / window.strides[axis]);
    inner.pads_before.emplace_back(inner.kernel.back() - 1);
  }
  inner.pads_after = inner.pads_before;
  const Shape filter = Concatenate({{conv.weights->shape[0]}, ToShape(inner.kernel)});
  const ValueRef weights =
      ops::View(graph, "phase_filters", {{"strides", window.strides}}, conv.weights,
                Concatenate({phases, {filters}, filter}), [&](const Exprs& at) {
                  Exprs source = {at[rank + 1], at[rank]};
                  for (size_t axis = 0; axis < rank; ++axis)
                    source.push_back(at[axis] + (inner.pads_before[axis] - at[rank + 2 + axis]) *
                                                    phases[axis]);
                  return source;
                });
  const ValueRef sums = Convolved(
      graph,
      {conv.x, ops::Reshape(graph, weights, Concatenate({{Product(phases) * filters}, filter})), 1,
       inner});

  return Woven(graph, sums, window.strides, window.pads_before,
               Concatenate({{conv.x->shape[0], filters}, output}));
}

Values ConvTranspose(Call& call) {
  Convolution conv = ReadConvolution(call, call.FloatInput(0), call.Input(1));
  ExpectChannels(call.graph, conv, Fixed(conv.weights->shape[0]));
  const Shape output = TransposedOutput(call, conv.window, Sublist(conv.x->shape, 2));
  return AddBias(call, (HasEqualPhases(conv) ? ByPhases : ByParts)(call.graph, conv, output));
}

// `parts` is [items, channels, taps..., windows...].
ValueRef Overlaid(GraphBuilder& graph, const ValueRef& parts, const Window& window,
                  const Shape& image) {
  Definition op(graph, "col2im", window.Attributes(), {parts});
  return op.Finish(Reduce(
      Concatenate({Sublist(parts->shape, 0, 2), image}), Reducer::kSum, ToShape(window.kernel),
      [&](const Exprs& at, const Exprs& tap) {
        return op.input(0).Padded(
            Concatenate({Sublist(at, 0, 2), tap, WindowsAt(window, Sublist(at, 2), tap)}), 0);
      }));
}

Values Col2Im(Call& call) {
  GraphBuilder& graph = call.graph;
  ExpectRank(call.Input(0), 3);
  const Shape image = call.ShapeInput(1);
  Window window = ReadWindow(call, call.IntegerInput(2), image.size());
  const Shape kernel = ToShape(window.kernel);
  const Shape blocks = SlideOver(graph, window, image, false);
  const Expr items = call.Input(0)->shape[0];
  const Expr channels = call.Input(0)->shape[1] / CheckedProduct(kernel);
  const ValueRef columns =
      ops::Conform(graph, call.Input(0),
                   {items, channels * Product(kernel), CheckedProduct(blocks)}, "the input");
  const ValueRef parts =
      ops::Reshape(graph, columns, Concatenate({{items, channels}, kernel, blocks}));
  return {Overlaid(graph, parts, window, image)};
}

ValueRef DefineConvTranspose(Invocation& op) {
  Convolution conv = ReadConvolution(op);
  ExpectChannels(op.graph, conv, Fixed(conv.weights->shape[0]));
  return ByParts(op.graph, conv, Sublist(op.WantedShape(RankOf(conv.x)), 2));
}

ValueRef DefineWeave(Invocation& op) {
  const Dims strides = op.Ints("strides");
  const Dims pads = op.Ints("pads");
  const ValueRef& sums = op.Input(0, 2 + static_cast<int>(strides.size()));
  const Shape& shape = op.WantedShape(RankOf(sums));
  const int64_t phases = CheckedElementCount(strides);
  const auto is_size = [](int64_t pad) { return pad >= 0 && pad <= kMaxElements; };
  if (phases == 0 || pads.size() != strides.size() || !std::ranges::all_of(pads, is_size) ||
      !Same(sums->shape[1], CheckedProduct({phases, shape[1]})))
    Refuse("its strides and pads do not fit {}", ToString(sums->shape));
  return Woven(op.graph, sums, strides, ToShape(pads), shape);
}

ValueRef DefineCol2Im(Invocation& op) {
  const Shape image = Sublist(op.wanted.shape, 2);
  const ValueRef& parts = op.Input(0, 2 + 2 * static_cast<int>(image.size()));
  Window window = ReadWindow(op, Fixed(Sublist(parts->shape, 2, 2 + image.size())), image.size());
  SlideOver(op.graph, window, image, false);  // Checks that it fits.
  return Overlaid(op.graph, parts, window, image);
}

constexpr Primitive kPrimitives[] = {
    {"conv", [](Invocation& op) { return Convolved(op.graph, ReadConvolution(op)); }},
    {"conv_transpose", DefineConvTranspose},
    {"weave", DefineWeave},
    {"col2im", DefineCol2Im},
};

constexpr Operator kOperators[] = {{"Conv", Conv},
                                   {"ConvTranspose", ConvTranspose},
                                   {"Col2Im", Col2Im, "`block_shape` is fixed."}};

}  // namespace

ValueRef Convolve(Call& call, const ValueRef& x, const ValueRef& weights) {
  return Convolved(call.graph, ReadConvolution(call, x, weights));
}

std::span<const Primitive> ConvolutionPrimitives() { return kPrimitives; }
std::span<const Operator> ConvolutionOperators() { return kOperators; }

}  // namespace tunesmith
