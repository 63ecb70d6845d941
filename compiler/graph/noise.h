#pragma once

#include <vector>

#include "compiler/graph/graph.h"

namespace tunesmith {

// For each output, how far two right runs of the graph may differ through its roundings to small
// integers and its 16-bit floats, as a share of the output's RMS. Zero where there are none, and
// infinite where it follows from random numbers.
std::vector<double> NoiseOfOutputs(const Graph& graph);

}  // namespace tunesmith
