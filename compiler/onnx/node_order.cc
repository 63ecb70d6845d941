#include "compiler/onnx/node_order.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <queue>

#include "compiler/graph/refusals.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// The node that makes each tensor, or -1 for an input or an initializer.
using Makers = std::unordered_map<std::string_view, int>;
// For each node, those that it reads from.
using Sources = std::vector<std::vector<int>>;

Makers FindMakers(const onnx::GraphProto& graph) {
  Makers makers;
  for (const auto& input : graph.input()) {
    if (!makers.emplace(input.name(), -1).second)
      RefuseUnsupported("two inputs are named {}", Quoted(input.name()));
  }
  for (const auto& initializer : graph.initializer()) makers.emplace(initializer.name(), -1);
  for (int index = 0; index < graph.node_size(); ++index) {
    for (const std::string& output : graph.node(index).output()) {
      if (!output.empty() && !makers.emplace(output, index).second) {
        RefuseUnsupported("{} makes tensor {}, which already exists", DescribeNode(graph, index),
                          Quoted(output));
      }
    }
  }
  return makers;
}

// Every node that is still waiting has a waiting source, so following them must come round.
int NodeOnCycle(const Sources& sources, const std::vector<size_t>& waiting) {
  std::vector<bool> visited(waiting.size());
  auto node = static_cast<int>(std::ranges::max_element(waiting) - waiting.begin());
  while (!visited[node]) {
    visited[node] = true;
    node = *std::ranges::find_if(sources[node], [&](int source) { return waiting[source] > 0; });
  }
  return node;
}

std::vector<int> Sort(const onnx::GraphProto& graph, const Sources& sources) {
  std::vector<size_t> waiting;
  std::vector<std::vector<int>> readers(sources.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int index = 0; index < sources.size(); ++index) {
    for (const int source : sources[index]) readers[source].push_back(index);
    if (waiting.emplace_back(sources[index].size()) == 0) ready.push(index);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int reader : readers[order.back()]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  if (order.size() != sources.size())
    RefuseUnsupported("the graph has a cycle through {}",
                      DescribeNode(graph, NodeOnCycle(sources, waiting)));
  return order;
}

}  // namespace

const NodeOrder& NodeOrders::Of(const onnx::GraphProto& graph) {
  if (const auto known = orders_.find(&graph); known != orders_.end()) return known->second;
  const Makers makers = FindMakers(graph);
  NodeOrder order;
  // Returns the node that makes the tensor, if one does.
  const auto note_read = [&](std::string_view name) {
    const auto maker = makers.find(name);
    if (!name.empty() && order.read.insert(name).second && maker == makers.end())
      order.foreign.push_back(name);
    return maker == makers.end() ? -1 : maker->second;
  };
  Sources sources;
  for (const onnx::NodeProto& node : graph.node()) {
    std::vector<int>& list = sources.emplace_back();
    for (const std::string& name : node.input()) list.push_back(note_read(name));
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (!attribute.has_g()) continue;
      for (const std::string_view name : Of(attribute.g()).foreign) list.push_back(note_read(name));
    }
    std::erase(list, -1);
  }
  for (const auto& output : graph.output()) note_read(output.name());
  order.nodes = Sort(graph, sources);
  return orders_[&graph] = std::move(order);
}

std::string DescribeNode(const onnx::GraphProto& graph, int index) {
  const onnx::NodeProto& node = graph.node(index);
  const std::string kind = Printable(node.op_type());
  if (!node.name().empty()) return fmt::format("{} node {}", kind, Quoted(node.name()));
  if (node.output().empty()) return fmt::format("{} node {}", kind, index);
  return fmt::format("{} node {} (output {})", kind, index, Quoted(node.output(0)));
}

}  // namespace tunesmith
