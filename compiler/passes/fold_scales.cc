#include <algorithm>
#include <cmath>

#include "compiler/ops/basic.h"
#include "compiler/ops/shape_rules.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/readers.h"

namespace tunesmith {
namespace {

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
  if (node.Is("conv")) return Linear{1, 0};
  const bool transposed = !node.operations[0].attributes.empty();
  return Linear{RankOf(node.output()) - 1, RankOf(node.inputs[1]) - (transposed ? 2 : 1)};
}

Shape AlongAxis(const Expr& size, int axis, int rank) {
  Shape shape(rank - axis, 1);
  shape[0] = size;
  return shape;
}

// The constant that `node` adds to `x`, or subtracts, multiplies or divides it by, as a vector over
// the channels. Null if it does something else.
ValueRef ChannelConstant(GraphBuilder& folder, const Node& node, const ValueRef& x, int axis) {
  const bool commutes = node.Is("add") || node.Is("mul");
  if (!commutes && !((node.Is("sub") || node.Is("div")) && node.inputs[0] == x)) return nullptr;
  const ValueRef& other = node.inputs[node.inputs[0] == x ? 1 : 0];
  if (!other->constant || other->dtype != x->dtype || RankOf(other) > RankOf(x) ||
      !Same(node.output()->shape, x->shape))
    return nullptr;
  const int64_t size = other->constant->size();
  const int own_axis = axis - (RankOf(x) - RankOf(other));
  if (size != 1 && (own_axis < 0 || !IsInteger(other->shape[own_axis], size))) return nullptr;
  // An infinite factor would turn zero weights into NaN.
  const auto harmless = [&](double v) { return std::isfinite(node.Is("div") ? 1 / v : v); };
  if (!std::ranges::all_of(other->constant->ToVector<double>(), harmless)) return nullptr;
  return ops::Expand(folder, ops::Reshape(folder, other, {size}), {x->shape[axis]});
}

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

    // The chain comes to product * scale + shift. Each is null until something sets it.
    ValueRef scale;
    ValueRef shift;
    ValueRef last = product;
    for (int next = 0; (next = SoleReader(last)) >= 0;) {
      const Node& node = graph_.nodes[next];
      const ValueRef constant = ChannelConstant(builder, node, last, linear.output_axis);
      if (!constant) break;
      if (node.Is("add") || node.Is("sub")) {
        shift = (node.Is("add") ? ops::Add : ops::Sub)(
            builder, shift ? shift : ops::Number(last->dtype, 0), constant);
      } else {
        const auto apply = node.Is("mul") ? ops::Mul : ops::Div;
        scale = apply(builder, scale ? scale : ops::Number(last->dtype, 1), constant);
        if (shift) shift = apply(builder, shift, constant);
      }
      folded_[next] = true;
      last = node.output();
    }

    const Expr channels = product->shape[linear.output_axis];
    if (scale) {
      const ValueRef weights = nodes.back().inputs[1];
      const size_t position = nodes.size() - 1;
      nodes[position].inputs[1] = ops::Mul(
          builder, weights,
          ops::Reshape(builder, scale, AlongAxis(channels, linear.weight_axis, RankOf(weights))));
      // Weights too large to fold leave a node that has to come first.
      std::rotate(nodes.begin() + static_cast<ptrdiff_t>(position),
                  nodes.begin() + static_cast<ptrdiff_t>(position) + 1, nodes.end());
    }
    if (shift) {
      ops::Add(
          builder, product,
          ops::Reshape(builder, shift, AlongAxis(channels, linear.output_axis, RankOf(product))));
    }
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
