#include "provider/own_file.h"

#include <algorithm>
#include <map>
#include <protozero/pbf_reader.hpp>
#include <set>

#include "provider/onnx_fields.h"

namespace tunesmith::provider {
namespace {

using Messages = std::vector<std::string_view>;

// The strings or messages at the end of a path of fields.
Messages Follow(std::string_view message, std::initializer_list<uint32_t> path) {
  Messages found = {message};
  for (const uint32_t number : path) {
    for (const std::string_view outer : std::exchange(found, {})) {
      protozero::pbf_reader reader(outer.data(), outer.size());
      while (reader.next(number, protozero::pbf_wire_type::length_delimited)) {
        const protozero::data_view bytes = reader.get_view();
        found.emplace_back(bytes.data(), bytes.size());
      }
    }
  }
  return found;
}

std::string Text(std::string_view message, uint32_t number) {
  const Messages texts = Follow(message, {number});
  return std::string(texts.empty() ? "" : texts.back());
}

using Values = std::map<std::string, Ort::ConstValueInfo>;

Values ByName(const std::vector<Ort::ConstValueInfo>& list) {
  Values values;
  for (const Ort::ConstValueInfo& value : list) values.emplace(value.GetName(), value);
  return values;
}

// A session may be given other data for an external weight. Of one that ONNX Runtime has folded
// into another, there is no telling.
bool IsStillExternal(const std::string& name, const Values& weights) {
  Ort::ExternalInitializerInfo place(nullptr);
  if (weights.contains(name)) Ort::ThrowOnError(weights.at(name).GetExternalInitializerInfo(place));
  return place != nullptr;
}

// Session options can fix a dimension that the file leaves open.
void NoteFixedSizes(std::string_view declared, Ort::ConstValueInfo input,
                    std::set<std::string>& sizes) {
  const Messages dimensions =
      Follow(declared, {field::Value::kType, field::Type::kTensor, field::TensorType::kShape,
                        field::Shape::kDimension});
  const std::vector<int64_t> shape = input.TypeInfo().GetTensorTypeAndShapeInfo().GetShape();
  for (size_t axis = 0; axis < std::min(dimensions.size(), shape.size()); ++axis) {
    const std::string name = Text(dimensions[axis], field::Dimension::kName);
    if (!name.empty() && shape[axis] >= 0) sizes.insert(fmt::format("{}={}", name, shape[axis]));
  }
}

}  // namespace

std::optional<OwnFile> FindOwnFile(Ort::ConstGraph graph, const std::vector<std::string>& inputs) {
  OwnFile own{graph.GetModelPath()};
  if (!Exists(own.path)) return std::nullopt;
  const MappedFile file(own.path);
  const auto in_graph = [&](uint32_t number) {
    return Follow(file.bytes(), {field::Model::kGraph, number});
  };

  const Values weights = ByName(graph.GetInitializers());
  std::set<std::string> stored;
  for (const std::string_view weight : in_graph(field::Graph::kWeight)) {
    const std::string name = *stored.insert(Text(weight, field::Tensor::kName)).first;
    if (!Follow(weight, {field::Tensor::kExternalData}).empty() && !IsStillExternal(name, weights))
      return std::nullopt;
  }

  const Values given = ByName(graph.GetInputs());
  std::set<std::string> unmatched(inputs.begin(), inputs.end());
  std::set<std::string> sizes;
  for (const std::string_view input : in_graph(field::Graph::kInput)) {
    const std::string name = Text(input, field::Value::kName);
    if (stored.contains(name)) continue;
    if (unmatched.erase(name) == 0) return std::nullopt;
    NoteFixedSizes(input, given.at(name), sizes);
  }

  for (const Ort::ConstValueInfo& output : graph.GetOutputs()) unmatched.insert(output.GetName());
  for (const std::string_view output : in_graph(field::Graph::kOutput))
    unmatched.erase(Text(output, field::Value::kName));
  if (!unmatched.empty()) return std::nullopt;
  for (const std::string& size : sizes) own.sizes = own.sizes + Flags{"--dim", size};
  return own;
}

}  // namespace tunesmith::provider
