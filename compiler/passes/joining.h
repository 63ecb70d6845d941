#pragma once

#include <vector>

#include "compiler/graph/graph.h"

namespace tunesmith {

// Whether Joined can have a node read `view` of another's result.
bool CanReadWithin(const Value& view);

// One node that does the work of several. The results of all but the last become its temporaries,
// so nothing else may need them. An input that no operation names may be a later node's result.
Node Joined(const std::vector<Node>& nodes);

}  // namespace tunesmith
