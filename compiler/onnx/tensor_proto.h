#pragma once

#include "support/files.h"
#include "support/tensor.h"

namespace onnx {
class TensorProto;
}

namespace tunesmith {

// Takes the data out of `proto`, so that large weights are not held twice. External data is
// looked for beside `file`, which `proto` came from.
Tensor TakeTensor(onnx::TensorProto& proto, const Path& file);

// A file that holds one serialised TensorProto.
Tensor ReadTensorProto(const Path& path);
std::string SerializeTensorProto(const Tensor& tensor, const std::string& name);

}  // namespace tunesmith
