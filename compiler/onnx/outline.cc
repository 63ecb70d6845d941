#include "compiler/onnx/outline.h"

#include <onnx/onnx_pb.h>

#include "compiler/onnx/model_file.h"

namespace tunesmith {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// By reflection, so that no place for a tensor is overlooked: attributes, bodies, functions.
void CollectExternalFiles(const Message& message, std::set<std::string>& files) {
  if (const auto* tensor = dynamic_cast<const onnx::TensorProto*>(&message)) {
    for (const auto& entry : tensor->external_data()) {
      if (entry.key() == "location") files.insert(entry.value());
    }
    return;
  }
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) continue;
    if (!field->is_repeated()) {
      CollectExternalFiles(reflection.GetMessage(message, field), files);
      continue;
    }
    for (int index = 0; index < reflection.FieldSize(message, field); ++index)
      CollectExternalFiles(reflection.GetRepeatedMessage(message, field, index), files);
  }
}

const auto& DimensionsOf(const onnx::ValueInfoProto& port) {
  return port.type().tensor_type().shape().dim();
}

DeclaredPort Declared(const onnx::ValueInfoProto& info) {
  const auto& type = info.type().tensor_type();
  DeclaredPort port{info.name(), type.elem_type(), type.has_shape()};
  for (const auto& dim : DimensionsOf(info)) {
    port.sizes.push_back(dim.has_dim_value() ? dim.dim_value() : -1);
    port.names.push_back(dim.dim_param());
  }
  return port;
}

}  // namespace

ModelOutline ReadOutline(const Path& path) {
  const onnx::ModelProto model = ReadModelFile(path);
  const onnx::GraphProto& graph = model.graph();
  ModelOutline outline{{.producer_name = model.producer_name(),
                        .domain = model.domain(),
                        .description = model.doc_string(),
                        .graph_name = graph.name(),
                        .graph_description = graph.doc_string(),
                        .version = model.has_model_version() ? model.model_version() : INT64_MAX}};
  for (const auto& entry : model.metadata_props())
    outline.metadata.custom_metadata_map[entry.key()] = entry.value();

  for (const onnx::ValueInfoProto& output : graph.output())
    outline.outputs.push_back(Declared(output));
  std::set<std::string_view> weights;
  for (const onnx::TensorProto& tensor : graph.initializer()) weights.insert(tensor.name());
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (weights.contains(input.name())) continue;
    outline.inputs.push_back(Declared(input));
    for (const auto& dim : DimensionsOf(input)) {
      if (dim.dim_param().empty()) continue;
      outline.free_dimensions[dim.dim_param()].insert(dim.dim_param());
      if (dim.has_denotation()) outline.free_dimensions[dim.denotation()].insert(dim.dim_param());
    }
  }
  CollectExternalFiles(model, outline.external_files);
  return outline;
}

}  // namespace tunesmith
