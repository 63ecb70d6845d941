// Import passes a 16-bit result on as the float32 that it was, which suits a CPU. Tensor cores want
// their factors as the file states them.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/graph/facts.h"
#include "compiler/ops/basic.h"
#include "compiler/passes/byte_products.h"
#include "compiler/passes/gpu_passes.h"
#include "compiler/passes/passes.h"

namespace tunesmith {
namespace {

constexpr char kMark[] = "factors";

std::optional<DType> StatedType(const Node& node) {
  for (const DType half : {DType::kF16, DType::kBF16}) {
    if (node.operations.size() == 1 &&
        std::ranges::count(node.operations[0].attributes, OpAttribute(kMark, half)) > 0)
      return half;
  }
  return std::nullopt;
}

bool MovesElements(const Node& node) {
  return node.Is<kind::Reshape>() || node.Is(kind::Compute::Form::kView) || node.Is("concat");
}

class HalfStorer {
 public:
  explicit HalfStorer(Graph& graph) : graph_(graph) {
    for (const Node& node : graph.nodes) {
      bool has_shares = node.Is("softmax");
      for (const ValueRef& input : node.inputs) {
        readers_[input].push_back(&node);
        has_shares |= shares_.contains(input) && !node.Is("matmul");
      }
      for (const ValueRef& output : node.outputs) {
        makers_[output] = &node;
        if (has_shares) shares_.insert(output);
      }
    }
  }

  void Run() {
    for (const Node& node : graph_.nodes) {
      const std::optional<DType> dtype = StatedType(node);
      if (!dtype) continue;
      for (const ValueRef& factor : node.inputs) {
        const Values kin = halves_.contains(factor) ? Values() : KinOf(factor);
        if (!std::ranges::all_of(kin, std::bind_front(&HalfStorer::CanBeHalf, this))) continue;
        for (const ValueRef& value : kin) halves_[value] = *dtype;
      }
    }
    for (const auto& [value, dtype] : halves_) value->dtype = dtype;
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (Node& node : nodes) Add(std::move(node));
  }

 private:
  // All that it shares elements with, through the nodes that only move them.
  Values KinOf(const ValueRef& first) {
    Values kin = {first};
    std::unordered_set<ValueRef> seen = {first};
    for (size_t next = 0; next < kin.size(); ++next) {
      std::vector<const Node*> nodes = readers_[kin[next]];
      nodes.push_back(makers_[kin[next]]);
      for (const Node* node : nodes) {
        if (node == nullptr || !MovesElements(*node)) continue;
        for (const ValueRef& operand : OperandsOf(*node)) {
          if (seen.insert(operand).second) kin.push_back(operand);
        }
      }
    }
    return kin;
  }

  bool CanBeHalf(const ValueRef& value) {
    const Node* maker = makers_[value];
    const auto adapts = [](const Node* node) {
      return node->Is<kind::Compute>() || MovesElements(*node);
    };
    return value->dtype == DType::kF32 && maker != nullptr && adapts(maker) &&
           !shares_.contains(value) && std::ranges::all_of(readers_[value], adapts) &&
           std::ranges::count(graph_.outputs, value, &Port::value) == 0;
  }

  // With its reads of what is now 16-bit widened, and such a result rounded by a node behind it.
  void Add(Node node) {
    if (!node.Is<kind::Compute>()) return graph_.nodes.push_back(std::move(node));
    const bool moves = MovesElements(node);
    const Values operands = OperandsOf(node);
    for (Stage& stage : node.compute().stages) {
      stage = RewriteReads(std::move(stage), [&](const Expr& read) {
        const ValueRef& source = operands[SourceOf(read)];
        if (SourceOf(read) == 0 || !halves_.contains(source)) return read;
        const Expr half = Read(SourceOf(read), source->dtype, IndicesOf(read),
                               read->padded ? read.args().back() : Expr());
        return moves ? half : Cast(read.dtype(), half);
      });
    }
    const ValueRef result = node.output();
    if (moves || !halves_.contains(result)) return graph_.nodes.push_back(std::move(node));
    GraphBuilder builder(graph_.nodes, node.origin);
    const ValueRef wide = node.outputs[0] = NewValue(DType::kF32, result->shape);
    builder.Append(std::move(node));
    ops::Convert(builder, wide, result->dtype);
    graph_.nodes.back().outputs = {result};
  }

  Graph& graph_;
  std::unordered_map<ValueRef, const Node*> makers_;
  std::unordered_map<ValueRef, std::vector<const Node*>> readers_;
  // What a softmax gives. It stays within attention's kernel.
  std::unordered_set<ValueRef> shares_;
  std::unordered_map<ValueRef, DType> halves_;
};

// Exporters take a 16-bit model's softmax in float32 and then round it, which would cut attention
// in two.
ValueRef OnUnroundedShares(Rewriter& rewriter, const Node& node) {
  if (!node.Is("matmul") || !IsHalf(node.inputs[0]->dtype)) return nullptr;
  const std::optional<Node> cast = rewriter.MakerOf(node.inputs[0], "cast");
  const std::optional<ProductNode> product = ProductNode::Of(node);
  if (!product || !cast || cast->inputs[0]->dtype != DType::kF32 ||
      !rewriter.MakerOf(cast->inputs[0], "softmax"))
    return nullptr;
  return product->On(rewriter.graph(), cast->inputs[0], node.inputs[1], DType::kF32);
}

}  // namespace

void MarkHalfProducts(Graph& graph) {
  std::unordered_map<ValueRef, DType> stated;
  for (const Node& node : graph.nodes) {
    for (const ValueRef& output : node.outputs) {
      if (const ValueRef& wide = FactsOf(output).unrounded) stated[wide] = output->dtype;
    }
  }
  const auto type_of = [&](const ValueRef& x) { return stated.contains(x) ? stated[x] : x->dtype; };
  for (Node& node : graph.nodes) {
    if (!ProductNode::Of(node)) continue;
    const DType dtype = type_of(node.inputs[0]);
    if (IsHalf(dtype) && type_of(node.inputs[1]) == dtype)
      node.operations[0].attributes.Add({kMark, dtype});
  }
}

void StoreHalves(Graph& model) {
  Rewriter::Apply(model, OnUnroundedShares);
  RemoveDeadNodes(model);
  ForEachGraph(model, [](Graph& body) { HalfStorer(body).Run(); });
}

}  // namespace tunesmith
