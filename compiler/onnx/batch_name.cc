#include "compiler/onnx/batch_name.h"

#include <onnx/onnx_pb.h>

#include "compiler/onnx/model_file.h"

namespace tunesmith {

void NameBatch(const Path& file, const ShapeRequest& request) {
  constexpr char kBatch[] = "batch";
  if (!request.by_dimension.contains(kBatch)) return;
  onnx::ModelProto model = ReadModelFile(file);
  for (onnx::ValueInfoProto& input : *model.mutable_graph()->mutable_input()) {
    const auto& dims = input.type().tensor_type().shape().dim();
    for (const auto& dim : dims) {
      if (dim.dim_param() == kBatch) return;
    }
    if (dims.empty() || (dims[0].has_dim_value() && dims[0].dim_value() >= 0) ||
        request.by_dimension.contains(dims[0].dim_param()))
      continue;
    auto& shape = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
    shape.mutable_dim(0)->set_dim_param(kBatch);
  }
  WriteFile(file, model.SerializeAsString());
}

}  // namespace tunesmith
