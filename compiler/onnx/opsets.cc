#include "compiler/onnx/opsets.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/onnx/model_file.h"
#include "compiler/ops/domains.h"

namespace tunesmith {
namespace {

constexpr int64_t kOldestOpset = 6;
// Raise this only once every definition in ops/ follows what ONNX's changelog says of the new
// opset. A change need not show in a node: opset 29 gave HammingWindow other coefficients.
constexpr int64_t kNewestOpset = 29;
constexpr int64_t kNewestMlOpset = 5;
constexpr int64_t kNewestMicrosoftOpset = 1;

}  // namespace

std::optional<int64_t> OpsetAmong(
    const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports) {
  std::optional<int64_t> highest;
  for (const onnx::OperatorSetIdProto& opset : imports) {
    if (IsOnnxDomain(opset.domain())) highest = std::max(highest, std::optional(opset.version()));
  }
  return highest;
}

std::optional<std::string> WhyUndefined(const std::string& op, std::optional<int64_t> opset) {
  if (!opset) return "the model names no ONNX opset; the file may be truncated";
  if (*opset < kOldestOpset) {
    return fmt::format(
        "the model uses opset {}, and the oldest supported is {}\n  upgrade it with "
        "onnx.version_converter",
        *opset, kOldestOpset);
  }
  if (*opset <= kNewestOpset) return std::nullopt;
  return fmt::format(
      "the model uses opset {0}, and the newest that Tunesmith knows is {1}: any operator, such as "
      "its {2}, may have changed since\n  export it at opset {1} or earlier, convert it with "
      "onnx.version_converter, or upgrade Tunesmith",
      *opset, kNewestOpset, op);
}

std::optional<std::string> WhyUndefined(const onnx::NodeProto& node,
                                        const onnx::ModelProto& model) {
  const int64_t newest = node.domain() == kMlDomain ? kNewestMlOpset : kNewestMicrosoftOpset;
  for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
    if (opset.domain() != node.domain() || opset.version() <= newest) continue;
    return fmt::format(
        "the model uses version {} of {}, and the newest that Tunesmith knows is {}: its {} may "
        "have changed since\n  export it at that version, or upgrade Tunesmith",
        opset.version(), node.domain(), newest, node.op_type());
  }
  return std::nullopt;
}

}  // namespace tunesmith
