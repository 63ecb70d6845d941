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

bool IsView(const Node& node) {
  return node.Is<kind::Reshape>() || node.Is(kind::Compute::Form::kView);
}

bool MovesElements(const Node& node) { return IsView(node) || node.Is("concat"); }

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
        if (shares_.contains(factor) && !node.inputs[1]->constant) continue;
        const Values sources = SourcesOf(factor);
        if (!std::ranges::all_of(sources, std::bind_front(&HalfStorer::CanBeHalf, this))) continue;
        for (const ValueRef& value : sources) halves_[value] = *dtype;
      }
    }
    // Other views of them follow. Not so a concatenation, which may have true float32 beside them.
    for (const Node& node : graph_.nodes) {
      if (IsView(node) && halves_.contains(node.inputs[0]) && CanBeHalf(node.output()))
        halves_[node.output()] = halves_[node.inputs[0]];
    }
    for (const auto& [value, dtype] : halves_) value->dtype = dtype;
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (Node& node : nodes) Add(std::move(node));
  }

 private:
  // With all that its elements come from, through the nodes that only move them.
  Values SourcesOf(const ValueRef& factor) {
    Values sources = {factor};
    for (size_t next = 0; next < sources.size(); ++next) {
      const Node* maker = makers_[sources[next]];
      if (maker == nullptr || !MovesElements(*maker)) continue;
      for (const ValueRef& input : maker->inputs) {
        if (std::ranges::count(sources, input) == 0) sources.push_back(input);
      }
    }
    return sources;
  }

  bool CanBeHalf(const ValueRef& value) {
    const Node* maker = makers_[value];
    const auto adapts = [](const Node* node) {
      return node->Is<kind::Compute>() || MovesElements(*node);
    };
    return value->dtype == DType::kF32 && maker != nullptr && adapts(maker) &&
           std::ranges::all_of(readers_[value], adapts) &&
           std::ranges::count(graph_.outputs, value, &Port::value) == 0;
  }

  // With its reads of what is now 16-bit widened, and such a result rounded by a node behind it.
  void Add(Node node) {
    GraphBuilder builder(graph_.nodes, node.origin);
    const bool moves = MovesElements(node);
    for (ValueRef& input : node.inputs) {
      if (moves && halves_.contains(input) && !halves_.contains(node.output()))
        input = ops::Invoke(builder, "cast", {input}, {{"to", DType::kF32}});
    }
    if (!node.Is<kind::Compute>()) return graph_.nodes.push_back(std::move(node));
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
    const ValueRef wide = node.outputs[0] = NewValue(DType::kF32, result->shape);
    builder.Append(std::move(node));
    ops::Convert(builder, wide, result->dtype);
    graph_.nodes.back().outputs = {result};
  }

  Graph& graph_;
  std::unordered_map<ValueRef, const Node*> makers_;
  std::unordered_map<ValueRef, std::vector<const Node*>> readers_;
  // What is made of a softmax. It stays within attention's kernel.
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
