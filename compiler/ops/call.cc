#include "compiler/ops/call.h"

#include <algorithm>

#include "support/text.h"

namespace tunesmith {
namespace {

// By ONNX's number.
constexpr std::string_view kOnnxTypes[] = {"undefined",  "float32", "uint8",  "int8",   "uint16",
                                           "int16",      "int32",   "int64",  "string", "bool",
                                           "float16",    "float64", "uint32", "uint64", "complex64",
                                           "complex128", "bfloat16"};

}  // namespace

ValueRef Call::OptionalInput(size_t index) const {
  return index < inputs_.size() ? inputs_[index] : nullptr;
}

ValueRef Call::Input(size_t index) const {
  ValueRef input = OptionalInput(index);
  if (!input) Refuse("input {} is missing", index);
  return input;
}

ValueRef Call::FloatInput(size_t index) const {
  ValueRef input = Input(index);
  if (!IsFloat(input->dtype))
    Refuse("input {} is {}, and must be a float", index, Name(input->dtype));
  return input;
}

Values Call::AllInputs() const {
  Values inputs = {Input(0)};
  for (size_t index = 1; index < inputs_.size(); ++index) inputs.push_back(Input(index));
  return inputs;
}

const Tensor& Call::ConstantInput(size_t index) const {
  const std::optional<Tensor>& constant = Input(index)->constant;
  if (!constant) Refuse("input {} must be known at compile time, but depends on the data", index);
  return *constant;
}

Dims Call::IntegerInput(size_t index) const {
  const Tensor& tensor = ConstantInput(index);
  if (IsFloat(tensor.dtype()))
    Refuse("input {} is {}, and must hold integers", index, Name(tensor.dtype()));
  return tensor.ToVector<int64_t>();
}

std::string Call::Choice(const std::string& name, const std::vector<std::string>& choices) {
  std::string value = Find<std::string>(name).value_or("");
  if (value.empty()) return choices[0];
  if (std::ranges::count(choices, value) == 0) {
    RefuseAttribute(
        name, fmt::format("is {}, and must be one of {}", Quoted(value), Join(choices, ", ")));
  }
  return value;
}

std::optional<Dims> Call::Integers(const std::string& name, int64_t since, size_t input) {
  if (!OptionalInput(input)) return opset < since ? Find<Dims>(name) : std::nullopt;
  if (opset < since) Refuse("{} is an attribute before opset {}, not an input", name, since);
  return IntegerInput(input);
}

void Call::RefuseUnreadAttributes() const {
  for (const auto& [name, value] : attributes_) {
    if (!read_.contains(name))
      RefuseAttribute(name, fmt::format("is not supported in opset {}", opset));
  }
}

void Call::RefuseAttribute(const std::string& name, std::string_view problem) {
  Refuse("attribute {} {}", Quoted(name), problem);
}

DType OnnxType(int64_t code) {
  if (code < 0 || code >= std::ssize(kOnnxTypes)) Refuse("element type {} is not supported", code);
  const std::optional<DType> dtype = DTypeNamed(kOnnxTypes[code]);
  if (!dtype) Refuse("element type {} is not supported", kOnnxTypes[code]);
  return *dtype;
}

int OnnxCode(DType dtype) {
  return static_cast<int>(std::ranges::find(kOnnxTypes, Name(dtype)) - kOnnxTypes);
}

}  // namespace tunesmith
