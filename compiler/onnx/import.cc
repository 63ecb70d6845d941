#include "compiler/onnx/import.h"

#include <onnx/onnx_pb.h>

#include <unordered_map>
#include <unordered_set>

#include "compiler/onnx/model_file.h"
#include "compiler/onnx/tensor_proto.h"
#include "compiler/ops/operators.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// Puts the name of a thing in front of a refusal that arises within it.
template <typename Action>
auto Concerning(const std::string& thing, Action action) {
  try {
    return action();
  } catch (const UserError& error) {
    if (error.status() != Status::kRefused) throw;
    Refuse("{}: {}", thing, error.what());
  }
}

DeclaredInput Declare(const onnx::ValueInfoProto& info) {
  if (!info.type().has_tensor_type()) Refuse("only tensors are supported");
  const auto& type = info.type().tensor_type();
  DeclaredInput input{info.name(), OnnxType(type.elem_type())};
  if (!type.has_shape()) return input;
  input.shape.emplace();
  for (const auto& dim : type.shape().dim()) {
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    input.shape->push_back(
        {fixed ? std::optional(dim.dim_value()) : std::nullopt, dim.dim_param()});
  }
  return input;
}

class Importer {
 public:
  Importer(onnx::GraphProto& proto, const Path& path, int64_t opset)
      : proto_(proto), path_(path), opset_(opset) {
    for (onnx::TensorProto& tensor : *proto.mutable_initializer())
      initializers_[tensor.name()] = &tensor;
    for (const auto& output : proto.output()) used_.insert(output.name());
    for (const auto& node : proto.node()) used_.insert(node.input().begin(), node.input().end());
    used_.erase("");
  }

  ImportedModel Run(const ShapeRequest& request) && {
    const std::vector<int> order = SortNodes(proto_);
    AddInputs(request);
    for (const int index : order) {
      ThrowIfInterrupted();
      const std::string origin = DescribeNode(proto_, index);
      Concerning(origin, [&] { AddNode(*proto_.mutable_node(index), origin); });
    }
    for (const auto& output : proto_.output()) {
      model_.graph.outputs.push_back({output.name(), Find(output.name())});
    }
    return std::move(model_);
  }

 private:
  void AddInputs(const ShapeRequest& request) {
    std::vector<DeclaredInput> inputs;
    for (const auto& info : proto_.input()) {
      if (initializers_.contains(info.name())) continue;
      inputs.push_back(Concerning("input " + Quoted(info.name()), [&] { return Declare(info); }));
    }
    std::vector<Dims> shapes = BindShapes(inputs, request);
    model_.batched_inputs = FindBatchedInputs(inputs, shapes);
    for (size_t i = 0; i < inputs.size(); ++i) {
      Concerning("input " + Quoted(inputs[i].name), [&] { CheckedElementCount(shapes[i]); });
      if (model_.batched_inputs[i]) model_.samples = std::exchange(shapes[i][0], 1);
      const ValueRef value = NewValue(inputs[i].dtype, ToShape(shapes[i]));
      values_[inputs[i].name] = value;
      model_.graph.inputs.push_back({inputs[i].name, value});
    }
  }

  ValueRef Find(const std::string& name) {
    if (name.empty()) return nullptr;
    ValueRef& value = values_[name];
    if (!value) {
      value = Concerning("tensor " + Quoted(name),
                         [&] { return NewConstant(TakeTensor(*initializers_.at(name), path_)); });
    }
    return value;
  }

  Attribute Convert(onnx::AttributeProto& attribute) const {
    switch (attribute.type()) {
      case onnx::AttributeProto::INT: return attribute.i();
      case onnx::AttributeProto::FLOAT: return attribute.f();
      case onnx::AttributeProto::STRING: return attribute.s();
      case onnx::AttributeProto::INTS:
        return Dims(attribute.ints().begin(), attribute.ints().end());
      case onnx::AttributeProto::FLOATS:
        return std::vector<float>(attribute.floats().begin(), attribute.floats().end());
      case onnx::AttributeProto::TENSOR: return TakeTensor(*attribute.mutable_t(), path_);
      default: return {};
    }
  }

  void AddNode(onnx::NodeProto& node, const std::string& origin) {
    Values inputs;
    for (const std::string& name : node.input()) inputs.push_back(Find(name));
    std::vector<bool> wanted;
    for (const std::string& name : node.output()) wanted.push_back(used_.contains(name));
    std::map<std::string, Attribute> attributes;
    for (auto& attribute : *node.mutable_attribute())
      attributes.emplace(attribute.name(), Convert(attribute));

    GraphBuilder builder(model_.graph.nodes, origin);
    Call call(builder, opset_, std::move(inputs), wanted, std::move(attributes));
    const Values outputs = FindOperator(node.op_type())->define(call);
    call.RefuseUnreadAttributes();
    for (int index = 0; index < node.output_size(); ++index) {
      if (!wanted[index]) continue;
      if (index >= outputs.size()) Refuse("its output {} is not supported", index);
      values_[node.output(index)] = outputs[index];
    }
  }

  onnx::GraphProto& proto_;
  const Path& path_;
  int64_t opset_;
  std::unordered_map<std::string, onnx::TensorProto*> initializers_;
  std::unordered_set<std::string> used_;
  std::unordered_map<std::string, ValueRef> values_;
  ImportedModel model_;
};

}  // namespace

ImportedModel ImportModel(const Path& path, const ShapeRequest& request) {
  onnx::ModelProto model;
  ReadModelFile(path, model);
  RefuseUnsupportedOperators(model.graph());
  return Importer(*model.mutable_graph(), path, OpsetOf(model)).Run(request);
}

}  // namespace tunesmith
