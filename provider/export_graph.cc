#include "provider/export_graph.h"

#include <algorithm>
#include <protozero/pbf_writer.hpp>

#include "provider/onnx_fields.h"
#include "support/text.h"

namespace tunesmith::provider {
namespace {

// A smaller weight may be a shape or a list of axes, which decides what can be compiled.
constexpr size_t kLeastExternalBytes = 4096;

template <typename Fill>
std::string Message(Fill fill) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  fill(writer);
  return bytes;
}

using Writer = protozero::pbf_writer;

// An input or output that is left out is null.
std::string NameOf(Ort::ConstValueInfo value) { return value == nullptr ? "" : value.GetName(); }

// Ids follow the file, where ONNX Runtime's own order does not.
std::vector<Ort::ConstNode> NodesOf(Ort::ConstGraph graph) {
  std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  std::ranges::sort(nodes, {}, [](Ort::ConstNode node) { return node.GetId(); });
  return nodes;
}

template <typename Named>
std::vector<Named> ByName(std::vector<Named> items) {
  std::ranges::sort(items, {}, [](const Named& item) { return item.GetName(); });
  return items;
}

template <typename T>
T ValueOf(Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value));
  return value;
}

template <typename T>
std::vector<T> ListOf(Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values));
  return values;
}

std::string DimensionMessage(int64_t size, const char* name) {
  return Message([&](Writer& writer) {
    if (size >= 0) {
      writer.add_int64(field::Dimension::kSize, size);
    } else if (name != nullptr) {
      writer.add_string(field::Dimension::kName, name);
    }
  });
}

std::string ShapeMessage(Ort::ConstTensorTypeAndShapeInfo tensor) {
  const std::vector<int64_t> sizes = tensor.GetShape();
  const std::vector<const char*> names = tensor.GetSymbolicDimensions();
  return Message([&](Writer& writer) {
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      writer.add_message(field::Shape::kDimension, DimensionMessage(sizes[axis], names[axis]));
  });
}

class Exporter {
 public:
  Exporter(const Options& options, int release, bool offers_control_flow)
      : options_(options), release_(release), offers_control_flow_(offers_control_flow) {}

  ExportedGraph Run(Ort::ConstGraph graph) && {
    result_.nodes = NodesOf(graph);
    Writer model(result_.model);
    model.add_int64(field::Model::kIrVersion, graph.GetOnnxIRVersion());
    std::vector<Ort::OperatorSet> opsets = graph.GetOperatorSets();
    std::ranges::sort(opsets, {}, &Ort::OperatorSet::domain);
    for (const Ort::OperatorSet& opset : opsets) {
      Writer entry(model, field::Model::kOpset);
      entry.add_string(field::Opset::kDomain, opset.domain);
      entry.add_int64(field::Opset::kVersion, opset.version);
    }
    std::vector<std::string> nodes;
    for (const Ort::ConstNode& node : result_.nodes) {
      try {
        nodes.push_back(NodeMessage(node));
      } catch (const std::exception& error) {
        result_.withheld[static_cast<int>(nodes.size())] = error.what();
        nodes.push_back(Placeholder(node));
      }
    }
    model.add_message(field::Model::kGraph, GraphMessage(graph, nodes));
    return std::move(result_);
  }

 private:
  void ExpectClaimable(Ort::ConstNode node) const {
    if (const std::string other = ProviderOf(node); !other.empty())
      Refuse("{} has claimed node {}", other, Quoted(node.GetName()));
    if (!offers_control_flow_ && !node.GetImplicitInputs().empty())
      Refuse("before 1.{}, ONNX Runtime gives a part no input that only a body reads",
             kFusesControlFlow);
    for (const Ort::ConstValueInfo& input : node.GetInputs()) {
      if (input != nullptr && input.IsConstantInitializer() && options_.Replaces(input.GetName()))
        Refuse("the session has data of its own for weight {}", Quoted(input.GetName()));
    }
  }

  std::string GraphMessage(Ort::ConstGraph graph, const std::vector<std::string>& nodes) {
    return Message([&](Writer& writer) {
      writer.add_string(field::Graph::kName, "graph");
      for (const std::string& node : nodes) writer.add_message(field::Graph::kNode, node);
      // An initializer that a run may override is an input.
      for (const Ort::ConstValueInfo& weight : ByName(graph.GetInitializers())) {
        if (!weight.IsConstantInitializer() || weight.IsFromOuterScope()) continue;
        Ort::ConstValue value;
        Ort::ThrowOnError(weight.GetInitializer(value));
        writer.add_message(field::Graph::kWeight, TensorMessage(value, weight.GetName()));
      }
      for (const Ort::ConstValueInfo& input : graph.GetInputs()) {
        if (!input.IsConstantInitializer())
          writer.add_message(field::Graph::kInput, ValueMessage(input));
      }
      for (const Ort::ConstValueInfo& output : graph.GetOutputs())
        writer.add_message(field::Graph::kOutput, ValueMessage(output));
      for (const Ort::ConstNode& node : NodesOf(graph)) {
        for (const Ort::ConstValueInfo& value : node.GetOutputs()) {
          if (value != nullptr && !value.IsGraphOutput())
            writer.add_message(field::Graph::kValue, ValueMessage(value));
        }
      }
    });
  }

  std::string ValueMessage(Ort::ConstValueInfo value) const {
    return Message([&](Writer& writer) {
      writer.add_string(field::Value::kName, value.GetName());
      const OrtTypeInfo* type = nullptr;
      if (Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &type)).IsOK() && type != nullptr)
        writer.add_message(field::Value::kType, TypeMessage(Ort::ConstTypeInfo(type)));
    });
  }

  // Empty for what is no tensor.
  std::string TypeMessage(Ort::ConstTypeInfo type) const {
    if (type.GetONNXType() != ONNX_TYPE_TENSOR) return "";
    const Ort::ConstTensorTypeAndShapeInfo tensor = type.GetTensorTypeAndShapeInfo();
    return Message([&](Writer& writer) {
      Writer entry(writer, field::Type::kTensor);
      entry.add_int32(field::TensorType::kElement, tensor.GetElementType());
      if (release_ >= kTellsRanks ? tensor.HasShape() : tensor.GetDimensionsCount() > 0)
        entry.add_message(field::TensorType::kShape, ShapeMessage(tensor));
    });
  }

  // One without a name belongs to an attribute, and does not outlive this call.
  std::string TensorMessage(Ort::ConstValue value, const std::string& name) {
    return Message([&](Writer& writer) {
      const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
      for (const int64_t size : info.GetShape()) writer.add_int64(field::Tensor::kDims, size);
      writer.add_int32(field::Tensor::kType, info.GetElementType());
      writer.add_string(field::Tensor::kName, name);
      if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) return;
      const std::string_view bytes(static_cast<const char*>(value.GetTensorRawData()),
                                   value.GetTensorSizeInBytes());
      if (name.empty() || bytes.size() < kLeastExternalBytes) {
        writer.add_bytes(field::Tensor::kBytes, std::string(bytes));
        return;
      }
      const std::string file = fmt::format("weight-{}", result_.files.size());
      result_.files[file] = bytes;
      writer.add_bool(field::Tensor::kIsExternal, true);
      Writer entry(writer, field::Tensor::kExternalData);
      entry.add_string(field::Entry::kKey, "location");
      entry.add_string(field::Entry::kValue, file);
    });
  }

  static void AddConnections(Ort::ConstNode node, Writer& writer) {
    for (const Ort::ConstValueInfo& input : node.GetInputs())
      writer.add_string(field::Node::kInput, NameOf(input));
    for (const Ort::ConstValueInfo& output : node.GetOutputs())
      writer.add_string(field::Node::kOutput, NameOf(output));
    writer.add_string(field::Node::kName, node.GetName());
    writer.add_string(field::Node::kOperator, node.GetOperatorType());
  }

  static std::string Placeholder(Ort::ConstNode node) {
    return Message([&](Writer& writer) {
      AddConnections(node, writer);
      for (const Ort::ConstValueInfo& input : ByName(node.GetImplicitInputs()))
        writer.add_string(field::Node::kInput, input.GetName());
      writer.add_string(field::Node::kDomain, "withheld");
    });
  }

  std::string NodeMessage(Ort::ConstNode node) {
    ExpectClaimable(node);
    return Message([&](Writer& writer) {
      AddConnections(node, writer);
      writer.add_string(field::Node::kDomain, node.GetDomain());
      for (const Ort::ConstOpAttr& attribute : ByName(node.GetAttributes())) {
        Writer entry(writer, field::Node::kAttribute);
        entry.add_string(field::Attribute::kName, attribute.GetName());
        entry.add_uint32(field::Attribute::kType, AddValue(node, attribute, entry));
      }
    });
  }

  // Returns its AttributeType.
  uint32_t AddValue(Ort::ConstNode node, Ort::ConstOpAttr attribute, Writer& writer) {
    using Field = field::Attribute;
    using Type = field::AttributeType;
    switch (attribute.GetType()) {
      case ORT_OP_ATTR_FLOAT:
        writer.add_float(Field::kFloat, ValueOf<float>(attribute));
        return Type::kFloat;
      case ORT_OP_ATTR_INT:
        writer.add_int64(Field::kInt, ValueOf<int64_t>(attribute));
        return Type::kInt;
      case ORT_OP_ATTR_STRING:
        writer.add_string(Field::kString, ValueOf<std::string>(attribute));
        return Type::kString;
      case ORT_OP_ATTR_FLOATS:
        for (const float item : ListOf<float>(attribute)) writer.add_float(Field::kFloats, item);
        return Type::kFloats;
      case ORT_OP_ATTR_INTS:
        for (const int64_t item : ListOf<int64_t>(attribute)) writer.add_int64(Field::kInts, item);
        return Type::kInts;
      case ORT_OP_ATTR_STRINGS:
        for (const std::string& item : ListOf<std::string>(attribute))
          writer.add_string(Field::kStrings, item);
        return Type::kStrings;
      case ORT_OP_ATTR_TENSOR: {
        Ort::Value tensor;
        Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
        writer.add_message(Field::kTensor, TensorMessage(tensor.GetConst(), ""));
        return Type::kTensor;
      }
      case ORT_OP_ATTR_GRAPH:
        for (const auto& [name, body] : node.GetSubgraphs()) {
          if (name == attribute.GetName()) writer.add_message(Field::kGraph, BodyMessage(body));
        }
        return Type::kGraph;
      default: Refuse("ONNX Runtime does not give its attribute {}", Quoted(attribute.GetName()));
    }
  }

  std::string BodyMessage(Ort::ConstGraph body) {
    std::vector<std::string> nodes;
    for (const Ort::ConstNode& node : NodesOf(body)) nodes.push_back(NodeMessage(node));
    return GraphMessage(body, nodes);
  }

  const Options& options_;
  int release_;
  bool offers_control_flow_;
  ExportedGraph result_;
};

}  // namespace

ExportedGraph Export(Ort::ConstGraph graph, const Options& options, int release,
                     bool offers_control_flow) {
  return Exporter(options, release, offers_control_flow).Run(graph);
}

std::string ProviderOf(Ort::ConstNode node) {
  const char* name = nullptr;
  Ort::ThrowOnError(Ort::GetApi().Node_GetEpName(node, &name));
  return name == nullptr ? "" : name;
}

}  // namespace tunesmith::provider
