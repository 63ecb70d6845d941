#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "compiler/passes/passes.h"

namespace tunesmith {

void RemoveDeadNodes(Graph& graph) {
  std::unordered_set<const Value*> needed;
  const auto is_dead = [&](const Node& node) {
    return std::ranges::none_of(node.outputs,
                                [&](const ValueRef& v) { return needed.contains(v.get()); });
  };
  for (const Port& output : graph.outputs) needed.insert(output.value.get());
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (is_dead(node)) continue;
    for (const ValueRef& input : node.inputs) needed.insert(input.get());
  }
  std::erase_if(graph.nodes, is_dead);
}

}  // namespace tunesmith
