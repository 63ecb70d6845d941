#pragma once

#include <onnx/onnx_pb.h>

#include <optional>
#include <string>

namespace tunesmith {

// The version of ONNX's own operator set that a model or a function imports. Of several, the
// highest counts.
std::optional<int64_t> OpsetAmong(
    const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports);

// Why the definition of a supported operator does not hold in an opset, if it may not.
std::optional<std::string> WhyUndefined(const std::string& op, std::optional<int64_t> opset);
// The same for a node of another domain, whose version the model states.
std::optional<std::string> WhyUndefined(const onnx::NodeProto& node, const onnx::ModelProto& model);

}  // namespace tunesmith
