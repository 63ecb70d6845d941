#pragma once

#include <map>
#include <string>
#include <vector>

#include "provider/partition/appraisal.h"

namespace onnx {
class GraphProto;
}

namespace tunesmith::partition {

// Nodes that can run as one library: no path leads out of them and back in.
struct Part {
  std::vector<int> nodes;          // In the file's order.
  std::vector<std::string> reads;  // What it does not make itself, with the weights.
  std::vector<std::string> outputs;
};

struct Division {
  std::vector<Part> parts;          // In an order that they can run in.
  std::map<int, std::string> left;  // The other nodes, with why the other engine runs each.
};

// A graph that is supported throughout is one part, however small.
Division Divide(const onnx::GraphProto& graph, const Appraisal& appraisal);

}  // namespace tunesmith::partition
