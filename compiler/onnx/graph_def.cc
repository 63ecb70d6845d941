#include "compiler/onnx/graph_def.h"

#include <google/protobuf/unknown_field_set.h>

#include <climits>
#include <set>

namespace tunesmith {
namespace {

using google::protobuf::UnknownField;
using google::protobuf::UnknownFieldSet;

// Field numbers of tensorflow.GraphDef and NodeDef.
constexpr int kNode = 1;
constexpr int kName = 1;
constexpr int kOp = 2;
constexpr int kInput = 3;

std::vector<std::string> Field(std::string_view message, int number) {
  std::vector<std::string> values;
  UnknownFieldSet fields;
  if (message.size() > INT_MAX ||
      !fields.ParseFromArray(message.data(), static_cast<int>(message.size())))
    return values;
  for (int index = 0; index < fields.field_count(); ++index) {
    const UnknownField& field = fields.field(index);
    if (field.number() == number && field.type() == UnknownField::TYPE_LENGTH_DELIMITED)
      values.push_back(field.length_delimited());
  }
  return values;
}

}  // namespace

std::optional<GraphEnds> FindGraphEnds(std::string_view bytes) {
  // It starts with a node, where an ONNX model starts with a number.
  if (!bytes.starts_with('\n')) return std::nullopt;
  GraphEnds ends;
  std::set<std::string> read;
  for (const std::string& node : Field(bytes, kNode)) {
    const std::vector<std::string> name = Field(node, kName);
    const std::vector<std::string> op = Field(node, kOp);
    if (name.size() != 1 || op.size() != 1) return std::nullopt;
    const std::vector<std::string> inputs = Field(node, kInput);
    for (const std::string& input : inputs)
      read.insert(input.substr(0, input.find(':')).erase(0, input.starts_with('^') ? 1 : 0) + ":0");
    if (op[0] == "Placeholder") ends.inputs.push_back(name[0] + ":0");
    if (!inputs.empty() && op[0] != "NoOp" && op[0] != "Assert")
      ends.outputs.push_back(name[0] + ":0");
  }
  if (read.empty()) return std::nullopt;
  std::erase_if(ends.outputs, [&](const std::string& name) { return read.contains(name); });
  return ends;
}

}  // namespace tunesmith
