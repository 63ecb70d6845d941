#include "compiler/onnx/sparse_tensors.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <set>

#include "compiler/onnx/tensor_proto.h"

namespace tunesmith {
namespace {

// `indices` has a row-major position for each of `count` values, or a row of coordinates.
Dims PositionsOf(const Tensor& indices, int64_t count, const Dims& dims) {
  const Dims sizes = indices.dims().size() == 1 ? Dims{CheckedElementCount(dims)} : dims;
  if (indices.dtype() != DType::kI64 ||
      (indices.dims() != Dims{count} && indices.dims() != Dims{count, std::ssize(dims)})) {
    Refuse("its sparse indices are {} {}, and must be int64 [{}] or [{}, {}]",
           Name(indices.dtype()), ToString(indices.dims()), count, count, dims.size());
  }
  const Dims listed = indices.ToVector<int64_t>();
  auto index = listed.begin();
  Dims positions(count);
  for (int64_t& position : positions) {
    for (const int64_t size : sizes) {
      if (*index < 0 || *index >= size)
        Refuse("its sparse index {} is out of range for a size of {}", *index, size);
      position = position * size + *index++;
    }
  }
  return positions;
}

void ReplaceIn(onnx::GraphProto& graph);

void ReplaceWithin(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
  for (onnx::NodeProto& node : nodes) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) ReplaceIn(*attribute.mutable_g());
    }
  }
}

void ReplaceIn(onnx::GraphProto& graph) {
  ReplaceWithin(*graph.mutable_node());
  std::set<std::string> names;
  for (onnx::SparseTensorProto& sparse : *graph.mutable_sparse_initializer()) {
    names.insert(sparse.values().name());
    onnx::NodeProto& node = *graph.add_node();
    node.set_op_type("Constant");
    node.add_output(sparse.values().name());
    onnx::AttributeProto& value = *node.add_attribute();
    value.set_name("sparse_value");
    value.set_type(onnx::AttributeProto::SPARSE_TENSOR);
    value.mutable_sparse_tensor()->Swap(&sparse);
  }
  graph.clear_sparse_initializer();
  auto& inputs = *graph.mutable_input();
  const auto is_weight = [&](const auto& input) { return names.contains(input.name()); };
  inputs.erase(std::remove_if(inputs.begin(), inputs.end(), is_weight), inputs.end());
}

}  // namespace

Tensor Densify(GraphBuilder& graph, const onnx::SparseTensorProto& proto, const Path& file) {
  // A copy, since a loop's body or a function may be read again.
  onnx::SparseTensorProto parts = proto;
  const Tensor values = TakeTensor(*parts.mutable_values(), file);
  const Dims dims(proto.dims().begin(), proto.dims().end());
  const int width = SizeOf(values.dtype());
  graph.NoteWeights(std::ssize(values.bytes()));
  graph.NoteFolding(CheckedElementCount(dims) * width);
  Tensor dense(values.dtype(), dims);
  if (values.size() == 0) return dense;
  const Dims positions =
      PositionsOf(TakeTensor(*parts.mutable_indices(), file), values.size(), dims);
  for (int64_t index = 0; index < values.size(); ++index)
    std::copy_n(values.data() + index * width, width, dense.data() + positions[index] * width);
  return dense;
}

void ReplaceSparseInitializers(onnx::ModelProto& model) {
  ReplaceIn(*model.mutable_graph());
  for (onnx::FunctionProto& function : *model.mutable_functions())
    ReplaceWithin(*function.mutable_node());
}

}  // namespace tunesmith
