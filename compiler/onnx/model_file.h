#pragma once

#include <string>

#include "support/files.h"

namespace onnx {
class ModelProto;
class NodeProto;
}  // namespace onnx

namespace tunesmith {

struct Operator;

// Reads a model, or says what the file is instead.
onnx::ModelProto ReadModelFile(const Path& path);

bool IsOnnxDomain(const std::string& domain);

// Null unless the node applies an operator that is supported.
const Operator* BuiltInOperator(const onnx::NodeProto& node);

}  // namespace tunesmith
