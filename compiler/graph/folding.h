#pragma once

#include <optional>

#include "compiler/graph/graph.h"

namespace tunesmith {

// Whether a node with one output is better computed now than by the model.
bool CanFold(const Node& node);

// The output of a node that can be folded.
Tensor Fold(const Node& node);

// What is known of each element of a node's output, as for ImportFacts::elements. Empty if nothing
// is.
Exprs KnownElements(const Node& node);

}  // namespace tunesmith
