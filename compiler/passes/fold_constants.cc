#include <algorithm>

#include "compiler/graph/folding.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriter.h"

namespace tunesmith {

void FoldConstants(Graph& graph) {
  Rewriter::Apply(graph, [](Rewriter&, const Node& node) -> ValueRef {
    const auto is_constant = [](const ValueRef& input) { return input->constant.has_value(); };
    // Weights of 16 bits stay so.
    const bool waits = !node.inputs.empty() && std::ranges::all_of(node.inputs, is_constant) &&
                       !(node.Is("cast") && IsHalf(node.inputs[0]->dtype));
    return waits && CanFold(node) ? NewConstant(Fold(node)) : nullptr;
  });
}

}  // namespace tunesmith
