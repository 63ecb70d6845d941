#pragma once

#include <optional>
#include <string>
#include <vector>

#include "provider/onnxruntime.h"
#include "provider/options.h"

namespace tunesmith::provider {

// ONNX Runtime rewrites a graph before any provider sees it, which can change the keys of its
// workloads. So a graph that is claimed whole is best compiled from its own file, as `tune` and
// the Python package would.
struct OwnFile {
  Path path;
  Flags sizes;  // That the session has fixed.
};

// Nothing unless the file is sure to compute what the graph does, from exactly these inputs.
std::optional<OwnFile> FindOwnFile(Ort::ConstGraph graph, const std::vector<std::string>& inputs);

}  // namespace tunesmith::provider
