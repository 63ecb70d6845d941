#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "compiler/graph/builder.h"

namespace tunesmith {

// Goes through a graph in order, and lets a rule put other nodes in the place of each. What is left
// unread stays, for RemoveDeadNodes.
class Rewriter {
 public:
  // Returns what is to stand for the one output of a node, or null to keep the node.
  using Rule = std::function<ValueRef(Rewriter&, const Node&)>;

  // Bodies are rewritten too, and make for themselves what depends only on constants.
  static void Apply(Graph& graph, const Rule& rule) { Rewriter().Run(graph, rule); }

  GraphBuilder& graph() { return builder_; }

  std::optional<Node> MakerOf(const ValueRef& value);
  std::optional<Node> MakerOf(const ValueRef& value, std::string_view operation);

  // How often the graph read it, or whatever it stands for.
  int UsesOf(const ValueRef& value) { return uses_[value]; }

 private:
  Rewriter() : builder_(nodes_, "") {}

  void Run(Graph& graph, const Rule& rule);
  void RewriteBodies(Node& node, const Rule& rule);
  ValueRef Remade(const ValueRef& value, std::vector<Node>& nodes);
  void Replace(ValueRef& value) const;

  std::vector<Node> nodes_;
  GraphBuilder builder_;
  std::unordered_map<ValueRef, ValueRef> replacements_;
  std::unordered_map<ValueRef, int> uses_;
  std::unordered_map<ValueRef, size_t> makers_;
  size_t indexed_ = 0;  // So many nodes are among those.
};

// A node like `node` on other inputs, with the stages that `change` makes of its own.
ValueRef Restaged(GraphBuilder& graph, Node node, const Values& inputs,
                  const std::function<Stage(Stage)>& change);

}  // namespace tunesmith
