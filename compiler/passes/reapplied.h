#pragma once

#include "compiler/ops/basic.h"

namespace tunesmith {

// What an element-wise node makes of other inputs, which have the types of its own.
inline ValueRef Reapplied(GraphBuilder& graph, const Node& node, const Values& inputs) {
  const Operation& operation = node.operations[0];
  const auto formula = [&](const Exprs& elements) {
    const auto element = [&](const Expr& read) { return Unwidened(elements[SourceOf(read) - 1]); };
    return RewriteReads(node.stages()[0], element).value;
  };
  return ops::Elementwise(graph, operation.name, operation.attributes, inputs,
                          node.compute().smooth_inputs, formula);
}

}  // namespace tunesmith
