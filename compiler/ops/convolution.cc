// Convolutions of any rank.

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

  std::string Attributes() const {
    return fmt::format("{} groups={}", window.Attributes(), groups);
  }
};

Convolution ReadConvolution(Call& call) {
  const ValueRef x = call.FloatInput(0);
  const ValueRef weights = call.Input(1);
  ExpectSameType({x, weights});
  ExpectRankAtLeast(x, 3);
  if (RankOf(weights) != RankOf(x)) {
    Refuse("the input {} and the weights {} differ in rank", ToString(x->shape),
           ToString(weights->shape));
  }
  const Dims kernel = Fixed(Sublist(weights->shape, 2));
  if (const Dims stated = call.Find<Dims>("kernel_shape").value_or(kernel); stated != kernel) {
    Refuse("kernel_shape is {}, but the weights are {}", ToString(stated),
           ToString(weights->shape));
  }
  const int64_t groups = call.Int("group", 1);
  if (groups < 1 || groups > kMaxElements || Fixed(weights->shape[0]) % groups != 0) {
    Refuse("the weights {} do not divide into {} groups", ToString(weights->shape), groups);
  }
  return {x, weights, groups, ReadWindow(call, kernel, kernel.size())};
}

void ExpectChannels(const Convolution& conv, int64_t channels) {
  if (!IsInteger(conv.x->shape[1], channels)) {
    Refuse("the input {} has {} channels, but the weights {} in {} take {}",
           ToString(conv.x->shape), ToString(conv.x->shape[1]), ToString(conv.weights->shape),
           Count(conv.groups, "group"), channels);
  }
}

Values AddBias(Call& call, const ValueRef& y) {
  const ValueRef bias = call.OptionalInput(2);
  return {bias ? ops::Add(call.graph, y, ops::PerChannel(call.graph, bias, y, "the bias")) : y};
}

// Its spatial axes are the item, the group, the filter within the group, and the position.
Values Conv(Call& call) {
  Convolution conv = ReadConvolution(call);
  const int64_t filters = Fixed(conv.weights->shape[0]) / conv.groups;
  const int64_t channels = Fixed(conv.weights->shape[1]);
  ExpectChannels(conv, channels * conv.groups);
  const Shape positions = ToShape(SlideOver(conv.window, Fixed(Sublist(conv.x->shape, 2)), false));
  const Expr items = conv.x->shape[0];

  Definition op(call.graph, "conv", conv.Attributes(), {conv.x, conv.weights});
  op.node().layout = Node::Layout::kChannelsLast;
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
  return AddBias(call, op.Finish(conv.x->dtype, shape, {stage}));
}

Dims TransposedOutput(Call& call, Window& window, const Dims& input) {
  const Dims extra = ReadSizes(call, "output_padding", window.rank(), 0);
  std::optional<Dims> wanted = call.Find<Dims>("output_shape");
  if (wanted && wanted->size() == window.rank() + 2)
    wanted->erase(wanted->begin(), wanted->begin() + 2);
  if (wanted && wanted->size() != window.rank()) Refuse("output_shape has the wrong rank");
  if (wanted) CheckedElementCount(*wanted);
  CheckedElementCount(Fixed(Concatenate({ToShape(input), ToShape(window.strides)})));
  Dims output;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t full =
        (input[axis] - 1) * window.strides[axis] + window.Reach(axis) + extra[axis];
    if (wanted || window.auto_pad.starts_with("SAME")) {
      output.push_back(wanted ? (*wanted)[axis] : input[axis] * window.strides[axis]);
      window.SplitPadding(axis, std::max<int64_t>(full - output.back(), 0));
    } else {
      output.push_back(full - window.pads_before[axis] - window.pads_after[axis]);
    }
  }
  return output;
}

// A matrix product gives what each input position adds through each tap. Then every output
// position sums the parts that land on it.
Values ConvTranspose(Call& call) {
  Convolution conv = ReadConvolution(call);
  const Window& window = conv.window;
  const size_t rank = window.rank();
  const int64_t channels = Fixed(conv.weights->shape[0]) / conv.groups;
  const int64_t filters = Fixed(conv.weights->shape[1]);
  ExpectChannels(conv, channels * conv.groups);
  const Shape input = Sublist(conv.x->shape, 2);
  const Shape output = ToShape(TransposedOutput(call, conv.window, Fixed(input)));
  const Shape kernel = ToShape(window.kernel);
  const Expr items = conv.x->shape[0];

  Definition op(call.graph, "conv_transpose", conv.Attributes(), {conv.x, conv.weights});
  op.node().layout = Node::Layout::kChannelsLast;
  const Access parts = op.Temporary(
      Reduce(Concatenate({{items, conv.groups}, input, kernel, {filters}}), Reducer::kSum,
             {channels}, [&](const Exprs& at, const Exprs& within) {
               const Expr channel = at[1] * channels + within[0];
               return op.input(0)(Concatenate({{at[0], channel}, Sublist(at, 2, 2 + rank)})) *
                      op.input(1)(
                          Concatenate({{channel, at.back()}, Sublist(at, 2 + rank, 2 + 2 * rank)}));
             }));
  Stage stage =
      Reduce(Concatenate({{items, conv.groups, filters}, output}), Reducer::kSum, kernel,
             [&](const Exprs& at, const Exprs& tap) {
               Exprs source;
               for (size_t axis = 0; axis < rank; ++axis) {
                 const Expr start =
                     at[3 + axis] + window.pads_before[axis] - tap[axis] * window.dilations[axis];
                 const int64_t stride = window.strides[axis];
                 source.push_back(Select(Equal(start % stride, 0), start / stride, -1));
               }
               return parts.Padded(Concatenate({{at[0], at[1]}, source, tap, {at[2]}}), 0);
             });
  stage.at =
      Concatenate({{stage.at[0], stage.at[1] * filters + stage.at[2]}, Sublist(stage.at, 3)});
  const Shape shape = Concatenate({{items, conv.groups * filters}, output});
  return AddBias(call, op.Finish(conv.x->dtype, shape, {stage}));
}

constexpr Operator kOperators[] = {{"Conv", Conv}, {"ConvTranspose", ConvTranspose}};

}  // namespace

std::span<const Operator> ConvolutionOperators() { return kOperators; }

}  // namespace tunesmith
