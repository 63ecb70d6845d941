#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/graph/graph.h"

namespace tunesmith {

// The axis along which a tensor has the samples, if it has any.
using SampleAxes = std::unordered_map<ValueRef, int>;

struct Tracked {
  // Nothing if each output is sure to hold, one after another, what the samples would give on
  // their own. Otherwise the node from which on that is not sure.
  std::optional<std::string> mixing;
  SampleAxes axes;
};

// The marked inputs of `graph` hold `samples` along their first axis. If `samples` is a variable,
// this also sees where their number goes into a result.
Tracked TrackSamples(const Graph& graph, const std::vector<bool>& batched_inputs,
                     const Expr& samples);

// Sampling looks up which item of the batch to read. Where that is always its own, as in
// GridSample, this has it read the item directly, so that it can be tracked.
Graph WithoutItemLookups(Graph graph);

}  // namespace tunesmith
