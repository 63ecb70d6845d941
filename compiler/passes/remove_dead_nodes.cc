#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "compiler/passes/editing.h"
#include "compiler/passes/passes.h"

namespace tunesmith {
namespace {

class Needs {
 public:
  // Returns what the graph needs.
  static Needs Prune(Graph& graph) {
    Needs needs;
    for (const Port& output : graph.outputs) {
      needs.values_.insert(output.value.get());
      for (const Expr& dim : output.value->shape) needs.AddSizesIn(dim);
    }
    if (graph.proceed.defined()) needs.AddSizesIn(graph.proceed);

    std::vector<Node> live;
    for (Node& node : std::views::reverse(graph.nodes)) {
      if (!needs.Include(node)) continue;
      needs.PruneBodies(node);
      for (const ValueRef& input : node.inputs) needs.values_.insert(input.get());
      for (const Expr& size : SizesUsedBy(node)) needs.sizes_.insert(size.get());
      live.push_back(std::move(node));
    }
    std::ranges::reverse(live);
    graph.nodes = std::move(live);
    return needs;
  }

 private:
  void AddSizesIn(const Expr& e) {
    for (const Expr& size : FindAll(e, Op::kVariable)) sizes_.insert(size.get());
  }

  bool Has(const ValueRef& value) const { return values_.contains(value.get()); }
  bool HasAny(const Exprs& sizes) const {
    return std::ranges::any_of(sizes,
                               [&](const Expr& size) { return sizes_.contains(size.get()); });
  }

  bool Include(const Node& node) const {
    return node.Is<kind::Require>() || HasAny(node.found) ||
           std::ranges::any_of(node.outputs, [&](const ValueRef& output) { return Has(output); });
  }

  // Drops the outputs that nothing needs, then the inputs that no body does.
  void PruneBodies(Node& node) const {
    if (node.bodies().empty()) return;
    for (size_t index = node.outputs.size(); index-- > node.carried();) {
      if (Has(node.outputs[index]) || HasAny(node.outputs[index]->shape)) continue;
      EraseAt(node.outputs, index);
      for (Graph& body : node.bodies()) EraseAt(body.outputs, index);
    }
    std::vector<bool> read(node.inputs.size());
    for (Graph& body : node.bodies()) {
      const Needs inner = Prune(body);
      for (size_t index = 0; index < read.size(); ++index)
        read[index] = read[index] || inner.Has(body.inputs[index].value);
    }
    for (size_t index = read.size(); index-- > node.carried();) {
      if (read[index]) continue;
      EraseAt(node.inputs, index);
      for (Graph& body : node.bodies()) EraseAt(body.inputs, index);
    }
  }

  std::unordered_set<const Value*> values_;
  std::unordered_set<const ExprNode*> sizes_;
};

}  // namespace

void RemoveDeadNodes(Graph& graph) { Needs::Prune(graph); }

}  // namespace tunesmith
