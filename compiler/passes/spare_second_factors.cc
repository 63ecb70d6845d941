// The second factor of attention's products is a decoder's whole cache, which each token should
// read once and no more.

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "compiler/expr/size.h"
#include "compiler/ops/shared.h"
#include "compiler/passes/passes.h"

namespace tunesmith {
namespace {

// A tensor in which each slice of `distinct` along `axis` stands so many times in a row.
struct Repeated {
  ValueRef distinct;
  int axis = 0;
  int64_t times = 1;
};

struct Scaled {
  ValueRef plain;
  ValueRef factor;
};

std::optional<Scaled> AsScaled(const Node& node) {
  // Such a factor takes no number of any use out of its type's range.
  constexpr double kLeastFactor = 0x1p-10;
  if (!node.Is("mul")) return std::nullopt;
  const int side = node.inputs[0]->constant ? 0 : 1;
  const Scaled scaled{node.inputs[1 - side], node.inputs[side]};
  const Value& result = *node.output();
  if (!scaled.factor->constant || scaled.factor->constant->size() != 1 || !IsFloat(result.dtype) ||
      scaled.plain->dtype != result.dtype || scaled.factor->dtype != result.dtype ||
      !Same(scaled.plain->shape, result.shape))
    return std::nullopt;
  const double size = std::abs(scaled.factor->constant->ToVector<double>()[0]);
  return size >= kLeastFactor && size <= 1 ? std::optional(scaled) : std::nullopt;
}

std::optional<Repeated> AsExpanded(const Node& node) {
  if (!node.Is("expand") || RankOf(node.inputs[0]) != RankOf(node.output())) return std::nullopt;
  const Shape& shape = node.output()->shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (AsInteger(shape[axis]) > 1 && Same(With(shape, axis, 1), node.inputs[0]->shape))
      return Repeated{node.inputs[0], axis, *AsInteger(shape[axis])};
  }
  return std::nullopt;
}

class FactorSparer {
 public:
  FactorSparer() : builder_(nodes_, "") {}

  // What the products read before stays, for RemoveDeadNodes.
  void Run(Graph& graph) {
    for (Node& node : graph.nodes) {
      builder_.origin = node.origin;
      if (node.Is("matmul")) {
        MoveScale(node);
        if (MultiplyInGroups(node)) continue;
      }
      if (const auto scaled = AsScaled(node)) scaled_.emplace(node.output(), *scaled);
      if (const auto repeated = AsRepeated(node)) repeated_.emplace(node.output(), *repeated);
      nodes_.push_back(std::move(node));
    }
    graph.nodes = std::move(nodes_);
  }

 private:
  // PyTorch scales queries and keys alike. One kernel can do both to the queries.
  void MoveScale(Node& product) {
    const auto second = scaled_.find(product.inputs[1]);
    if (second == scaled_.end() || !scaled_.contains(product.inputs[0])) return;
    const auto& [plain, factor] = second->second;
    product.inputs = {ops::Mul(builder_, product.inputs[0], ops::Reshape(builder_, factor, {})),
                      plain};
  }

  std::optional<Repeated> AsRepeated(const Node& node) {
    if (!node.Is<kind::Reshape>() && !node.Is("transpose")) return AsExpanded(node);
    const auto found = repeated_.find(node.inputs[0]);
    if (found == repeated_.end()) return std::nullopt;
    const auto& [distinct, axis, times] = found->second;
    if (node.Is("transpose")) {
      const Dims order = node.operations[0].attributes.Integers("perm").value();
      return Repeated{ops::Transpose(builder_, distinct, order),
                      static_cast<int>(std::ranges::find(order, axis) - order.begin()), times};
    }
    const Shape& shape = node.output()->shape;
    const Expr slice = Product(Sublist(distinct->shape, axis + 1));
    for (int to = 0; to < shape.size(); ++to) {
      const std::optional<Expr> count = ExactQuotient(shape[to], times);
      if (count && SameSize(Product(Sublist(shape, to + 1)), slice))
        return Repeated{ops::Reshape(builder_, distinct, With(shape, to, *count)), to, times};
    }
    return std::nullopt;
  }

  // Heads that share their keys or values become an axis of their own, along which those broadcast.
  bool MultiplyInGroups(const Node& product) {
    const ValueRef& a = product.inputs[0];
    const ValueRef& b = product.inputs[1];
    const auto found = repeated_.find(b);
    if (found == repeated_.end()) return false;
    const auto& [distinct, axis, times] = found->second;
    if (RankOf(a) != RankOf(b) || axis + 2 >= RankOf(b) || a->dtype != product.output()->dtype ||
        a->dtype != b->dtype || !SameSize(a->shape[axis], b->shape[axis]) || a->constant)
      return false;
    const ValueRef groups =
        ops::Reshape(builder_, a, Spliced(a->shape, axis, 1, {distinct->shape[axis], times}));
    const ValueRef grouped =
        ops::MatMul(builder_, groups, ops::InsertAxis(builder_, distinct, axis + 1),
                    product.operations[0].attributes.Has("transpose_b"));
    ops::Reshape(builder_, grouped, product.output()->shape);
    nodes_.back().outputs = product.outputs;
    return true;
  }

  std::vector<Node> nodes_;
  GraphBuilder builder_;
  std::unordered_map<ValueRef, Scaled> scaled_;
  std::unordered_map<ValueRef, Repeated> repeated_;
};

}  // namespace

void SpareSecondFactors(Graph& graph) { FactorSparer().Run(graph); }

}  // namespace tunesmith
