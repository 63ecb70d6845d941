#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace onnx {
class GraphProto;
}

namespace tunesmith {

// How the nodes of one graph depend on each other. The names point into the graph.
struct NodeOrder {
  // Each after those that it reads from, and otherwise in the file's order.
  std::vector<int> nodes;
  std::unordered_set<std::string_view> read;  // By a node, a graph within one, or the caller.
  std::vector<std::string_view> foreign;      // Those of them that the graph does not make.
};

// Works out each graph's order once. Refuses a cycle, and a tensor that is made twice.
class NodeOrders {
 public:
  const NodeOrder& Of(const onnx::GraphProto& graph);

 private:
  std::unordered_map<const onnx::GraphProto*, NodeOrder> orders_;
};

// `Conv node "conv1"`, for messages.
std::string DescribeNode(const onnx::GraphProto& graph, int index);

}  // namespace tunesmith
