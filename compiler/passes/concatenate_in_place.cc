#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "compiler/expr/size.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/readers.h"

namespace tunesmith {
namespace {

// The values that a kernel writes and only kernels read, none of them through a view.
std::unordered_set<ValueRef> MovableValues(const Graph& graph) {
  Readers readers(graph);
  const auto needs_dense = [&](int reader) {
    return reader == Readers::kCaller || !graph.nodes[reader].Is<kind::Compute>();
  };
  std::unordered_set<ValueRef> movable;
  for (const Node& node : graph.nodes) {
    if (!node.Is<kind::Compute>()) continue;
    const Readers::Uses& uses = readers.Of(node.output());
    if (!uses.viewed && std::ranges::none_of(uses.nodes, needs_dense)) {
      movable.insert(node.output());
    }
  }
  return movable;
}

// Whether the axis that `part` has innermost is innermost in `whole` too.
bool KeepsItsVectors(const Value& part, const Value& whole) {
  for (size_t axis = 0; axis < part.shape.size(); ++axis) {
    if (!IsInteger(part.shape[axis], 1) && IsInteger(part.strides[axis], 1)) {
      return IsInteger(whole.strides[axis], 1);
    }
  }
  return true;
}

// Where in its output a concatenation puts the first element of a part.
Exprs CornerOf(const Node& concat, size_t part) {
  const Stage& stage = concat.stages()[part];
  return Substitute(stage.at, Bind(VariablesOf(stage.spatial), Exprs(stage.at.size(), 0)));
}

// Whether the parts are in order in one tensor already, as when a longer concatenation has them
// too.
bool LieSideBySide(const Node& concat) {
  const Value& whole = *concat.output();
  const Value& first = *concat.inputs[0];
  for (size_t index = 0; index < concat.inputs.size(); ++index) {
    const Value& part = *concat.inputs[index];
    if (!part.owner || part.owner != first.owner || part.dtype != whole.dtype ||
        !Same(part.strides, first.strides) ||
        !SameSize(part.offset, first.offset + OffsetOf(CornerOf(concat, index), first.strides)))
      return false;
  }
  return true;
}

}  // namespace

void ConcatenateInPlace(Graph& graph) {
  std::unordered_set<ValueRef> movable = MovableValues(graph);
  // Backwards, so that a concatenation that is part of another has its place before its own parts.
  for (Node& node : std::views::reverse(graph.nodes)) {
    if (!node.Is("concat") || !AsDims(node.output()->shape)) continue;
    const ValueRef whole = node.output();
    if (movable.contains(whole) && LieSideBySide(node)) {
      const Value& first = *node.inputs[0];
      whole->owner = first.owner;
      whole->offset = first.offset;
      whole->strides = first.strides;
      node.outputs.clear();
      continue;
    }
    std::unordered_set<ValueRef> seen;
    const bool all_move = std::ranges::all_of(node.inputs, [&](const ValueRef& part) {
      return movable.contains(part) && seen.insert(part).second && part->dtype == whole->dtype &&
             part->shape.size() == whole->shape.size() && KeepsItsVectors(*part, *whole);
    });
    if (!all_move) continue;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      Value& part = *node.inputs[index];
      part.owner = OwnerOf(whole);
      part.offset = whole->offset + OffsetOf(CornerOf(node, index), whole->strides);
      part.strides = whole->strides;
      movable.erase(node.inputs[index]);
    }
    node.outputs.clear();
  }
  std::erase_if(graph.nodes,
                [](const Node& node) { return node.Is("concat") && node.outputs.empty(); });
}

}  // namespace tunesmith
