#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "provider/options.h"

namespace tunesmith::provider {

// A graph as ONNX Runtime has rewritten it, as an ONNX model. It is valid as long as the graph is.
struct ExportedGraph {
  std::string model;
  // Large weights stay in ONNX Runtime's memory, as external data with a file name for each.
  std::map<std::string, std::string_view> files;
  std::vector<Ort::ConstNode> nodes;  // In the model's order.
  // Nodes that cannot be claimed, and why. The model has an operator that nobody knows for each.
  std::map<int, std::string> withheld;
};

// One graph always gives the same bytes. `release` is that of ONNX Runtime.
ExportedGraph Export(Ort::ConstGraph graph, const Options& options, int release,
                     bool offers_control_flow);

// Empty if no provider has claimed it.
std::string ProviderOf(Ort::ConstNode node);

}  // namespace tunesmith::provider
