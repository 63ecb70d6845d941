#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/graph/graph.h"

namespace tunesmith {

// The marked inputs of `graph` hold `samples` along their first axis. Returns nothing if each
// output is sure to hold, one after another, what the samples would give on their own. Otherwise
// names the node from which on that is not sure.
//
// If `samples` is a variable, this also sees where their number goes into a result.
std::optional<std::string> FindMixing(const Graph& graph, const std::vector<bool>& batched_inputs,
                                      const Expr& samples);

}  // namespace tunesmith
