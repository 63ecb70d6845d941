#include <map>

#include "compiler/ops/basic.h"
#include "compiler/passes/byte_products.h"
#include "compiler/passes/passes.h"

namespace tunesmith {

void NarrowProducts(Graph& graph, DType dtype) {
  if (dtype == DType::kF32) return;
  std::map<ValueRef, ValueRef> narrowed;
  Rewriter::Apply(graph, [&](Rewriter& rewriter, const Node& node) -> ValueRef {
    // A depthwise layer has too few terms to gain, and attention would no longer be a chain.
    constexpr int64_t kLeastDepth = 32;
    const std::optional<ProductNode> product = ProductNode::Of(node);
    if (!product || node.output()->dtype != DType::kF32 || node.inputs.size() != 2 ||
        !node.inputs[1]->constant || !IsFloat(node.inputs[1]->dtype) ||
        (node.Is("conv") ? AsInteger(node.inputs[1]->shape[1]) : product->depth()) < kLeastDepth)
      return nullptr;
    Values factors;
    for (const ValueRef& factor : node.inputs) {
      ValueRef& narrow = narrowed[factor];
      if (!narrow) narrow = ops::Convert(rewriter.graph(), factor, dtype);
      factors.push_back(narrow);
    }
    return product->On(rewriter.graph(), factors[0], factors[1], DType::kF32);
  });
}

}  // namespace tunesmith
