#pragma once

#include <cstdint>
#include <vector>

#include "support/files.h"

namespace onnx {
class GraphProto;
class ModelProto;
}  // namespace onnx

namespace tunesmith {

// Reads a model, or says what the file is instead.
void ReadModelFile(const Path& path, onnx::ModelProto& model);

// The version of ONNX's own operator set that a model uses.
int64_t OpsetOf(const onnx::ModelProto& model);

// Lists every operator that is not supported, those in nested graphs too.
void RefuseUnsupportedOperators(const onnx::GraphProto& graph);

// The indices of the nodes, each after those that it reads from, and otherwise in the file's order.
// Refuses a cycle, a tensor that nothing makes, and one that is made twice.
std::vector<int> SortNodes(const onnx::GraphProto& graph);

// `Conv node "conv1"`, for messages.
std::string DescribeNode(const onnx::GraphProto& graph, int index);

}  // namespace tunesmith
