#include "compiler/onnx/functions.h"

#include "compiler/onnx/model_file.h"
#include "compiler/onnx/opsets.h"
#include "support/error.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// These fields are newer than the message types that some systems have.
constexpr int kNodeOverload = 8;
constexpr int kFunctionDefaults = 11;
constexpr int kFunctionOverload = 13;

// Every value of a string or message field, whether the message's type knows it or not.
std::vector<std::string> BytesOf(const google::protobuf::Message& message, int number) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<std::string> values;
  if (const auto* known = message.GetDescriptor()->FindFieldByNumber(number)) {
    if (!known->is_repeated()) return {reflection.GetString(message, known)};
    for (int index = 0; index < reflection.FieldSize(message, known); ++index) {
      values.push_back(reflection.GetRepeatedMessage(message, known, index).SerializeAsString());
    }
  }
  const google::protobuf::UnknownFieldSet& unknown = reflection.GetUnknownFields(message);
  for (int index = 0; index < unknown.field_count(); ++index) {
    const google::protobuf::UnknownField& field = unknown.field(index);
    if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED)
      values.push_back(field.length_delimited());
  }
  return values;
}

std::string OverloadOf(const google::protobuf::Message& message, int number) {
  const std::vector<std::string> values = BytesOf(message, number);
  return values.empty() ? "" : values.back();
}

}  // namespace

Functions::Functions(onnx::ModelProto& model) {
  for (onnx::FunctionProto& proto : *model.mutable_functions()) {
    const auto [entry, is_new] = by_domain_name_overload_.try_emplace(
        {proto.domain(), proto.name(), OverloadOf(proto, kFunctionOverload)});
    if (!is_new) Refuse("the model defines function {} twice", Quoted(proto.name()));
    Function& function = entry->second;
    function.body.mutable_node()->Swap(proto.mutable_node());
    for (const std::string& name : proto.input()) function.body.add_input()->set_name(name);
    for (const std::string& name : proto.output()) function.body.add_output()->set_name(name);
    function.opset = OpsetAmong(proto.opset_import());
    for (const std::string& bytes : BytesOf(proto, kFunctionDefaults)) {
      if (!function.defaults.emplace_back().ParseFromString(bytes))
        Refuse("function {} has a damaged attribute", Quoted(proto.name()));
    }
  }
}

Function* Functions::Find(const onnx::NodeProto& node) {
  if (by_domain_name_overload_.empty()) return nullptr;
  if (IsOnnxDomain(node.domain()) && BuiltInOperator(node) != nullptr) return nullptr;
  const auto found = by_domain_name_overload_.find(
      {node.domain(), node.op_type(), OverloadOf(node, kNodeOverload)});
  return found == by_domain_name_overload_.end() ? nullptr : &found->second;
}

}  // namespace tunesmith
