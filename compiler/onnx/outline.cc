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

  for (const auto* ports : {&graph.output(), &graph.input()}) {
    for (const onnx::ValueInfoProto& port : *ports) {
      std::vector<std::string> names;
      for (const auto& dim : DimensionsOf(port)) names.push_back(dim.dim_param());
      outline.dimension_names[port.name()] = names;
    }
  }
  for (const onnx::ValueInfoProto& input : graph.input()) {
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
