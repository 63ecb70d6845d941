#include "compiler/onnx/graph_def.h"

#include <fmt/format.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <climits>
#include <set>

namespace tunesmith {
namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

// Field numbers of tensorflow.GraphDef, NodeDef, the entries of a map, AttrValue and its ListValue.
constexpr int kNode = 1;
constexpr int kName = 1;
constexpr int kOp = 2;
constexpr int kInput = 3;
constexpr int kAttribute = 5;
constexpr int kKey = 1;
constexpr int kValue = 2;
constexpr int kList = 1;
constexpr int kInteger = 3;
constexpr int kTypes = 6;

// More would not fit on a command line.
constexpr uint64_t kMaxOutputs = 1 << 16;

// A GraphDef does not say how many outputs a node has. These are the operators with several that
// the converter knows, less those whose others serve only training, such as FusedBatchNorm.
struct Outputs {
  std::string_view op;
  int count;
  std::string_view attribute;  // In place of the count: a number, or a list of types.
  bool has_state = false;      // Whether some of its outputs are mere state, as a loop has.
};
constexpr Outputs kOutputs[] = {
    {"CTCGreedyDecoder", 4},
    {"CombinedNonMaxSuppression", 4},
    {"CudnnRNN", 3, "", true},
    {"DynamicPartition", 0, "num_partitions"},
    {"IdentityN", 0, "T", true},
    {"If", 0, "Tout", true},
    {"LSTMBlockCell", 7, "", true},
    {"MaxPoolWithArgmax", 2},
    {"NonMaxSuppressionV4", 2},
    {"NonMaxSuppressionV5", 3},
    {"PartitionedCall", 0, "Tout", true},
    {"RaggedRange", 2},
    {"SampleDistortedBoundingBox", 3},
    {"SampleDistortedBoundingBoxV2", 3},
    {"ShapeN", 0, "N"},
    {"SparseFillEmptyRows", 4, "", true},
    {"SparseReshape", 2},
    {"Split", 0, "num_split"},
    {"SplitV", 0, "num_split"},
    {"StatefulPartitionedCall", 0, "Tout", true},
    {"StatelessIf", 0, "Tout", true},
    {"StatelessWhile", 0, "T", true},
    {"TopK", 2},
    {"TopKV2", 2},
    {"Unique", 2},
    {"UniqueWithCounts", 3},
    {"Unpack", 0, "num"},
    {"While", 0, "T", true},
};

// A protobuf message, read without its type. One that is damaged has no fields.
class Message {
 public:
  explicit Message(std::string_view bytes) {
    if (bytes.size() > INT_MAX ||
        !fields_.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
      fields_.Clear();
  }

  std::vector<std::string_view> Strings(int number) const {
    std::vector<std::string_view> values;
    for (const UnknownField* field : Fields(number, UnknownField::TYPE_LENGTH_DELIMITED))
      values.push_back(field->length_delimited());
    return values;
  }

  std::string_view String(int number) const {
    const std::vector<std::string_view> values = Strings(number);
    return values.empty() ? "" : values.back();
  }

  std::vector<const UnknownField*> Fields(int number, UnknownField::Type type) const {
    std::vector<const UnknownField*> found;
    for (int index = 0; index < fields_.field_count(); ++index) {
      const UnknownField& field = fields_.field(index);
      if (field.number() == number && field.type() == type) found.push_back(&field);
    }
    return found;
  }

 private:
  UnknownFieldSet fields_;
};

// The number that an attribute holds, or the length of its list of types.
int64_t CountIn(const Message& node, std::string_view attribute) {
  for (const std::string_view bytes : node.Strings(kAttribute)) {
    const Message entry(bytes);
    if (entry.String(kKey) != attribute) continue;
    const Message value(entry.String(kValue));
    const auto numbers = value.Fields(kInteger, UnknownField::TYPE_VARINT);
    if (!numbers.empty()) return static_cast<int64_t>(std::min(numbers[0]->varint(), kMaxOutputs));
    // The last byte of each packed number has its high bit clear.
    const Message list(value.String(kList));
    return std::ranges::count_if(list.String(kTypes), [](char byte) { return (byte & 0x80) == 0; });
  }
  return 1;
}

struct GraphNode {
  std::string name;
  std::string op;
  std::vector<std::string> inputs;  // Each is NAME, NAME:OUTPUT, or ^NAME to run after that.
  int64_t outputs = 1;
  bool has_state = false;
};

std::optional<GraphNode> ReadNode(std::string_view bytes) {
  const Message message(bytes);
  if (message.Strings(kName).size() != 1 || message.Strings(kOp).size() != 1) return std::nullopt;
  const std::vector<std::string_view> inputs = message.Strings(kInput);
  GraphNode node{std::string(message.String(kName)), std::string(message.String(kOp)),
                 std::vector<std::string>(inputs.begin(), inputs.end())};
  const Outputs* known = std::ranges::find(kOutputs, node.op, &Outputs::op);
  if (known == std::end(kOutputs)) return node;
  node.outputs = known->attribute.empty() ? known->count : CountIn(message, known->attribute);
  node.has_state = known->has_state;
  return node;
}

std::string NodeNameOf(const std::string& input) {
  return input.substr(0, input.find(':')).erase(0, input.starts_with('^') ? 1 : 0);
}

// Who reads what.
class Uses {
 public:
  explicit Uses(const std::vector<GraphNode>& nodes) {
    for (const GraphNode& node : nodes) {
      for (const std::string& input : node.inputs) {
        nodes_.insert(NodeNameOf(input));
        tensors_.insert(input.find(':') == std::string::npos ? input + ":0" : input);
      }
      if (node.op == "Shape") shapes_.insert(node.name);
      if (node.op == "Switch") scopes_.insert(node.name.substr(0, node.name.rfind('/') + 1));
    }
  }

  bool IsRead(const GraphNode& node) const { return nodes_.contains(node.name); }

  // Whether a node that is read may have results besides. The sizes that are left of a shape are
  // none, and what lies within a branch or a loop cannot be asked for.
  bool MayHaveResults(const GraphNode& node) const {
    return node.outputs > 1 && !node.has_state && !shapes_.contains(NodeNameOf(node.inputs[0])) &&
           std::ranges::none_of(scopes_, [&](const auto& in) { return node.name.starts_with(in); });
  }

  void AddUnread(const GraphNode& node, std::vector<std::string>& names) const {
    for (int64_t output = 0; output < node.outputs; ++output) {
      std::string name = fmt::format("{}:{}", node.name, output);
      if (!tensors_.contains(name)) names.push_back(std::move(name));
    }
  }

 private:
  std::set<std::string> nodes_;
  std::set<std::string> tensors_;
  std::set<std::string> shapes_;
  std::set<std::string> scopes_;
};

}  // namespace

std::optional<GraphEnds> FindGraphEnds(std::string_view bytes) {
  // It starts with a node, where an ONNX model starts with a number.
  if (!bytes.starts_with('\n')) return std::nullopt;
  const Message graph(bytes);
  std::vector<GraphNode> computing;
  GraphEnds ends;
  for (const std::string_view listed : graph.Strings(kNode)) {
    std::optional<GraphNode> node = ReadNode(listed);
    if (!node) return std::nullopt;
    if (node->op == "Placeholder") ends.inputs.push_back(node->name + ":0");
    if (!node->inputs.empty()) computing.push_back(*std::move(node));
  }
  if (computing.empty()) return std::nullopt;
  const Uses uses(computing);
  for (const GraphNode& node : computing) {
    if (!uses.IsRead(node) && node.op != "NoOp" && node.op != "Assert")
      uses.AddUnread(node, ends.outputs);
  }
  // These come last, since a caller is less likely to want them.
  for (const GraphNode& node : computing) {
    if (uses.IsRead(node) && uses.MayHaveResults(node)) uses.AddUnread(node, ends.outputs);
  }
  return ends;
}

}  // namespace tunesmith
