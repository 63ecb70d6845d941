#pragma once

#include <functional>
#include <vector>

#include "compiler/graph/graph.h"
#include "support/numerics.h"

namespace tunesmith {

using NumericsOfNode = std::function<Numerics(const Node& node)>;

// For each output, how far two right runs of the graph may differ through its roundings to small
// integers, 16-bit floats and TF32, as a share of the output's RMS. Zero where there are none, and
// infinite where it follows from random numbers.
std::vector<double> NoiseOfOutputs(const Graph& graph, const NumericsOfNode& numerics);

}  // namespace tunesmith
