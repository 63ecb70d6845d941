#include "compiler/onnx/model_file.h"

#include <onnx/onnx_pb.h>

#include <climits>
#include <map>
#include <queue>
#include <unordered_map>

#include "compiler/ops/operators.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr int64_t kOldestOpset = 6;

struct Impostor {
  std::string_view start;
  std::string_view explanation;
};
constexpr Impostor kImpostors[] = {
    {"version https://git-lfs",
     "is a Git LFS pointer, not the model itself\n  fetch it with: git lfs pull"},
    {"PK\x03\x04",
     "is a zip archive, as PyTorch and Keras save, not an ONNX model\n  export it to ONNX first"},
    {"\x89HDF", "is an HDF5 file, as Keras saves, not an ONNX model\n  export it to ONNX first"},
    {"\x1f\x8b", "is compressed with gzip, not an ONNX model\n  unpack it first"},
    {"\177ELF", "is a compiled library or program, not an ONNX model"},
    {"SQLite format", "is a database, not an ONNX model\n  name a database with --db"},
    {"<", "is a web page or XML, not an ONNX model\n  check the download"},
};

bool IsOnnxDomain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

void CountUnsupported(const onnx::GraphProto& graph, std::map<std::string, int>& counts) {
  for (const onnx::NodeProto& node : graph.node()) {
    if (!IsOnnxDomain(node.domain())) {
      ++counts[node.domain() + "." + node.op_type()];
    } else if (FindOperator(node.op_type()) == nullptr) {
      ++counts[node.op_type()];
    }
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) CountUnsupported(attribute.g(), counts);
    }
  }
}

// The node that makes each tensor, or -1 for an input or an initializer.
using Makers = std::unordered_map<std::string_view, int>;

Makers FindMakers(const onnx::GraphProto& graph) {
  Makers makers;
  for (const auto& input : graph.input()) {
    if (!makers.emplace(input.name(), -1).second)
      Refuse("two inputs are named {}", Quoted(input.name()));
  }
  for (const auto& initializer : graph.initializer()) makers.emplace(initializer.name(), -1);
  for (int index = 0; index < graph.node_size(); ++index) {
    for (const std::string& output : graph.node(index).output()) {
      if (!output.empty() && !makers.emplace(output, index).second) {
        Refuse("{} makes tensor {}, which already exists", DescribeNode(graph, index),
               Quoted(output));
      }
    }
  }
  for (const auto& output : graph.output()) {
    if (output.name().empty() || !makers.contains(output.name())) {
      Refuse("nothing in the model makes its output {}", Quoted(output.name()));
    }
  }
  return makers;
}

// Every node that is still waiting has a waiting maker, so following them must come round.
int NodeOnCycle(const onnx::GraphProto& graph, const Makers& makers,
                const std::vector<int>& waiting) {
  std::vector<bool> visited(waiting.size());
  auto node = static_cast<int>(std::ranges::max_element(waiting) - waiting.begin());
  while (!visited[node]) {
    visited[node] = true;
    for (const std::string& input : graph.node(node).input()) {
      const int maker = input.empty() ? -1 : makers.at(input);
      if (maker >= 0 && waiting[maker] > 0) node = maker;
    }
  }
  return node;
}

}  // namespace

void ReadModelFile(const Path& path, onnx::ModelProto& model) {
  const MappedFile file(path);
  const std::string_view bytes = file.bytes();
  const std::string name = Quoted(path.string());
  if (bytes.empty()) Refuse("{} is empty, not an ONNX model", name);
  for (const Impostor& impostor : kImpostors) {
    if (bytes.starts_with(impostor.start)) Refuse("{} {}", name, impostor.explanation);
  }
  if (bytes.size() > INT_MAX) {
    Refuse("{} is over the 2 GiB that an ONNX file holds\n  save it with external data", name);
  }
  const google::protobuf::LogSilencer silence;
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !model.has_graph()) {
    Refuse("{} is not an ONNX model, or is truncated or damaged", name);
  }
  if (model.graph().output().empty()) Refuse("the model in {} has no outputs", name);
  if (!model.graph().sparse_initializer().empty()) Refuse("sparse initializers are not supported");
}

int64_t OpsetOf(const onnx::ModelProto& model) {
  for (const auto& opset : model.opset_import()) {
    if (!IsOnnxDomain(opset.domain())) continue;
    if (opset.version() >= kOldestOpset) return opset.version();
    Refuse(
        "the model uses opset {}, and the oldest supported is {}\n  upgrade it with "
        "onnx.version_converter",
        opset.version(), kOldestOpset);
  }
  Refuse("the model names no ONNX opset; the file may be truncated");
}

void RefuseUnsupportedOperators(const onnx::GraphProto& graph) {
  std::map<std::string, int> counts;
  CountUnsupported(graph, counts);
  if (counts.empty()) return;
  std::string list;
  for (const auto& [name, count] : counts) {
    list += fmt::format("\n  {} ({})", Printable(name), Count(count, "node"));
  }
  Refuse("the model uses {}:{}", Count(std::ssize(counts), "unsupported operator"), list);
}

std::vector<int> SortNodes(const onnx::GraphProto& graph) {
  const Makers makers = FindMakers(graph);
  std::vector<int> waiting(graph.node_size());
  std::vector<std::vector<int>> readers(graph.node_size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int index = 0; index < graph.node_size(); ++index) {
    for (const std::string& input : graph.node(index).input()) {
      if (input.empty()) continue;
      const auto maker = makers.find(input);
      if (maker == makers.end()) {
        Refuse("{} reads tensor {}, which is missing from the model", DescribeNode(graph, index),
               Quoted(input));
      }
      if (maker->second < 0) continue;
      readers[maker->second].push_back(index);
      ++waiting[index];
    }
    if (waiting[index] == 0) ready.push(index);
  }

  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int reader : readers[order.back()]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  if (order.size() != waiting.size()) {
    Refuse("the graph has a cycle through {}",
           DescribeNode(graph, NodeOnCycle(graph, makers, waiting)));
  }
  return order;
}

std::string DescribeNode(const onnx::GraphProto& graph, int index) {
  const onnx::NodeProto& node = graph.node(index);
  const std::string kind = Printable(node.op_type());
  if (!node.name().empty()) return fmt::format("{} node {}", kind, Quoted(node.name()));
  if (node.output().empty()) return fmt::format("{} node {}", kind, index);
  return fmt::format("{} node {} (output {})", kind, index, Quoted(node.output(0)));
}

}  // namespace tunesmith
