#include <algorithm>
#include <unordered_set>

#include "compiler/expr/size.h"
#include "compiler/passes/gpu_passes.h"
#include "compiler/passes/readers.h"

namespace tunesmith {
namespace {

// The stride in `copy` of an axis of a dense tensor, if the view that is copied has that axis
// within one of its own.
std::optional<Expr> StrideInCopy(const Expr& extent, const Expr& stride, const Value& view,
                                 const Value& copy) {
  if (IsInteger(extent, 1)) return 0;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (IsInteger(view.shape[axis], 1) || IsInteger(view.strides[axis], 0)) continue;
    const std::optional<Expr> step = ExactQuotient(stride, view.strides[axis]);
    if (step && ExactQuotient(view.shape[axis], *step * extent))
      return Canonical(*step * copy.strides[axis]);
  }
  return std::nullopt;
}

// The strides that put each element of `result` where the copy of `view` has it. Nothing unless
// the view shows each once, and rows stay whole: scattered stores would cost more than the copy.
std::optional<Exprs> StridesInCopy(const Value& result, const Value& view, const Value& copy) {
  const Expr elements = Product(result.shape);
  if (IsInteger(elements, 0) || !IsInteger(view.offset, 0) ||
      !SameSize(Product(view.shape), elements))
    return std::nullopt;
  Exprs strides;
  for (size_t axis = 0; axis < result.shape.size(); ++axis) {
    const std::optional<Expr> stride =
        StrideInCopy(result.shape[axis], result.strides[axis], view, copy);
    const bool is_row = IsInteger(result.strides[axis], 1) && !IsInteger(result.shape[axis], 1);
    if (!stride || (is_row && !IsInteger(*stride, 1))) return std::nullopt;
    strides.push_back(*stride);
  }
  return strides;
}

}  // namespace

void WriteThroughCopies(Graph& graph) {
  Readers readers(graph);
  std::unordered_set<ValueRef> movable;
  for (Node& node : graph.nodes) {
    if (!node.Is<kind::Compute>()) continue;
    const ValueRef result = node.Is("copy") ? OwnerOf(node.inputs[0]) : nullptr;
    const ValueRef copy = node.output();
    const bool can_move = movable.contains(result) && readers.Of(result).nodes.size() == 1 &&
                          result->dtype == copy->dtype;
    const auto strides = can_move ? StridesInCopy(*result, *node.inputs[0], *copy) : std::nullopt;
    if (!strides) {
      if (!copy->owner && node.compute().steps.empty()) movable.insert(copy);
      continue;
    }
    result->owner = OwnerOf(copy);
    result->offset = copy->offset;
    result->strides = *strides;
    node.outputs.clear();
  }
  std::erase_if(graph.nodes,
                [](const Node& node) { return node.Is("copy") && node.outputs.empty(); });
}

}  // namespace tunesmith
