#pragma once

#include <optional>
#include <string>

#include "compiler/onnx/mixing.h"

namespace tunesmith {

// `whole` is a model's graph for a fixed number of samples, which it keeps apart along `axes`, and
// `single` is its graph for one. Returns nothing if `whole` is sure to do to each sample what
// `single` does. Otherwise names a node or an output at which that is not sure.
std::optional<std::string> FindDifference(const Graph& single, const Graph& whole,
                                          const SampleAxes& axes, int64_t samples);

}  // namespace tunesmith
