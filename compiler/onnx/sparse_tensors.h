#pragma once

#include "compiler/graph/builder.h"
#include "support/files.h"

namespace onnx {
class ModelProto;
class SparseTensorProto;
}  // namespace onnx

namespace tunesmith {

// The tensor with zeros wherever `proto` gives no value. Those count as bytes that `graph` folds.
// External data is looked for beside `file`.
Tensor Densify(GraphBuilder& graph, const onnx::SparseTensorProto& proto, const Path& file);

// Turns the sparse initializers of every graph into Constant nodes, so that nothing else has to
// know of them.
void ReplaceSparseInitializers(onnx::ModelProto& model);

}  // namespace tunesmith
