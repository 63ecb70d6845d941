#include "compiler/onnx/opsets.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/onnx/model_file.h"

namespace tunesmith {
namespace {

constexpr int64_t kOldestOpset = 6;
// Raise this only once every definition in ops/ follows what ONNX's changelog says of the new
// opset. A change need not show in a node: opset 29 gave HammingWindow other coefficients.
constexpr int64_t kNewestOpset = 29;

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

}  // namespace tunesmith
