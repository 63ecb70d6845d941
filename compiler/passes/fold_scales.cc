#include <algorithm>
#include <cmath>

#include "compiler/ops/basic.h"
#include "compiler/ops/numbers.h"
#include "compiler/ops/shape_rules.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/readers.h"

namespace tunesmith {
namespace {

// To add so much and take it away again is a way to round, which their sum would not do.
constexpr double kRoundingShift = 0x1p20;

// A node whose output channels each come from one slice of constant weights.
struct Linear {
  int output_axis;
  int weight_axis;
};

std::optional<Linear> AsLinear(const Node& node) {
  if (!node.Is("conv") && !node.Is("matmul")) return std::nullopt;
  // Scaled 16-bit weights would be rounded a second time.
  const Value& weights = *node.inputs[1];
  if (!weights.constant || !IsFloat(weights.dtype) || IsHalf(weights.dtype)) return std::nullopt;
  if (weights.constant->size() == 0) return std::nullopt;
  if (node.Is("conv")) return Linear{1, 0};
  const bool transposed = node.operations[0].attributes.Has("transpose_b");
  return Linear{RankOf(node.output()) - 1, RankOf(node.inputs[1]) - (transposed ? 2 : 1)};
}

// The constant that `node` adds to `x`, or subtracts, multiplies or divides it by: one number, or
// one for each channel. Empty if it does something else.
std::vector<double> ChannelConstant(const Node& node, const ValueRef& x, int axis) {
  const bool commutes = node.Is("add") || node.Is("mul");
  if (!commutes && !((node.Is("sub") || node.Is("div")) && node.inputs[0] == x)) return {};
  const ValueRef& other = node.inputs[node.inputs[0] == x ? 1 : 0];
  if (!other->constant || other->dtype != x->dtype || RankOf(other) > RankOf(x) ||
      !Same(node.output()->shape, x->shape))
    return {};
  const int64_t size = other->constant->size();
  const int own_axis = axis - (RankOf(x) - RankOf(other));
  if (size != 1 && (own_axis < 0 || !IsInteger(other->shape[own_axis], size))) return {};
  return other->constant->ToVector<double>();
}

// The least and the greatest magnitude among a channel's weights that are not zero.
struct Magnitudes {
  double least = HUGE_VAL;
  double most = 0;
};

template <typename T>
std::vector<Magnitudes> MagnitudesAlong(const Tensor& weights, int axis) {
  const Dims& dims = weights.dims();
  const int64_t run = CheckedElementCount(Dims(dims.begin() + axis + 1, dims.end()));
  std::vector<Magnitudes> channels(dims[axis]);
  const auto* next = reinterpret_cast<const T*>(weights.data());
  for (const T* end = next + weights.size(); next != end;) {
    for (auto& [least, most] : channels) {
      for (int64_t index = 0; index < run; ++index) {
        const double size = std::abs(*next++);
        if (size != 0) least = std::min(least, size);
        most = std::max(most, size);
      }
    }
  }
  return channels;
}

// What a chain of nodes makes of a product: in each channel, product * scale + shift.
class Chain {
 public:
  Chain(const Tensor& weights, int axis)
      : weights_(weights), axis_(axis), channels_(weights.dims()[axis]) {}

  // Takes in one more node, unless some number would then leave the range of its type, where the
  // model's own numbers need not.
  bool Append(const Node& node, const std::vector<double>& constant) {
    const bool shifts = node.Is("add") || node.Is("sub");
    const bool inverts = node.Is("sub") || node.Is("div");
    std::vector<double> scale = scale_;
    std::vector<double> shift = shift_;
    (shifts ? shift : scale).resize(channels_, shifts ? 0 : 1);
    for (size_t channel = 0; channel < channels_; ++channel) {
      const double given = constant[channel % constant.size()];
      if (shifts) {
        if (std::abs(given) >= kRoundingShift) return false;
        shift[channel] += inverts ? -given : given;
      } else {
        const double factor = inverts ? 1 / given : given;
        if (!ProductFits(scale[channel], factor, weights_.dtype())) return false;
        scale[channel] *= factor;
        if (!CanScale(channel, scale[channel])) return false;
        if (!shift.empty()) shift[channel] *= factor;
      }
      if (!shift.empty() && !(std::abs(shift[channel]) <= LargestOf(weights_.dtype())))
        return false;
    }
    scale_ = std::move(scale);
    shift_ = std::move(shift);
    return true;
  }

  // Each is shaped to broadcast along `axis` of `x`, and is null until a node sets it.
  ValueRef Scale(const ValueRef& x, int axis) const { return AsConstant(scale_, x, axis); }
  ValueRef Shift(const ValueRef& x, int axis) const { return AsConstant(shift_, x, axis); }

 private:
  bool CanScale(size_t channel, double scale) {
    // The terms of a sum can be far larger than the sum, so they get little of the range to spare.
    constexpr double kMaxGrowth = 0x1p20;
    if (std::abs(scale) > kMaxGrowth) return false;
    const DType dtype = weights_.dtype();
    if (magnitudes_.empty()) {
      magnitudes_ = dtype == DType::kF64 ? MagnitudesAlong<double>(weights_, axis_)
                                         : MagnitudesAlong<float>(weights_, axis_);
    }
    const auto [least, most] = magnitudes_[channel];
    return most == 0 || (ProductFits(least, scale, dtype) && ProductFits(most, scale, dtype));
  }

  ValueRef AsConstant(const std::vector<double>& numbers, const ValueRef& x, int axis) const {
    if (numbers.empty()) return nullptr;
    Dims dims(RankOf(x) - axis, 1);
    dims[0] = std::ssize(numbers);
    return NewConstant(Tensor::Of(weights_.dtype(), dims, numbers));
  }

  Tensor weights_;
  int axis_;
  size_t channels_;
  std::vector<Magnitudes> magnitudes_;  // Found when they are first needed.
  std::vector<double> scale_;
  std::vector<double> shift_;
};

class ScaleFolder {
 public:
  explicit ScaleFolder(Graph& graph)
      : graph_(graph), readers_(graph), folded_(graph.nodes.size()) {}

  void Run() {
    std::vector<Node> nodes;
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (folded_[index]) continue;
      nodes.push_back(std::move(graph_.nodes[index]));
      if (const std::optional<Linear> linear = AsLinear(nodes.back())) FoldIntoLast(nodes, *linear);
    }
    graph_.nodes = std::move(nodes);
  }

 private:
  void FoldIntoLast(std::vector<Node>& nodes, Linear linear) {
    GraphBuilder builder(nodes, nodes.back().origin);
    const ValueRef product = nodes.back().output();
    const ValueRef weights = nodes.back().inputs[1];
    Chain chain(*weights->constant, linear.weight_axis);
    ValueRef last = product;
    for (int next = 0; (next = SoleReader(last)) >= 0;) {
      const Node& node = graph_.nodes[next];
      const std::vector<double> constant = ChannelConstant(node, last, linear.output_axis);
      if (constant.empty() || !chain.Append(node, constant)) break;
      folded_[next] = true;
      last = node.output();
    }

    if (const ValueRef scale = chain.Scale(weights, linear.weight_axis)) {
      const size_t position = nodes.size() - 1;
      nodes[position].inputs[1] = ops::Mul(builder, weights, scale);
      // Weights too large to fold leave a node that has to come first.
      std::rotate(nodes.begin() + static_cast<ptrdiff_t>(position),
                  nodes.begin() + static_cast<ptrdiff_t>(position) + 1, nodes.end());
    }
    if (const ValueRef shift = chain.Shift(product, linear.output_axis))
      ops::Add(builder, product, shift);
    nodes.back().outputs = {last};
  }

  int SoleReader(const ValueRef& value) {
    const std::vector<int>& readers = readers_.Of(value).nodes;
    return readers.size() == 1 ? readers[0] : -1;
  }

  Graph& graph_;
  Readers readers_;
  std::vector<bool> folded_;
};

}  // namespace

void FoldScales(Graph& graph) { ScaleFolder(graph).Run(); }

}  // namespace tunesmith
