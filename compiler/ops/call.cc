#include "compiler/ops/call.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/graph/facts.h"
#include "compiler/graph/refusals.h"
#include "compiler/ops/basic.h"
#include "compiler/ops/domains.h"
#include "compiler/ops/narrow.h"
#include "compiler/ops/shape_rules.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// By ONNX's number.
constexpr std::string_view kOnnxTypes[] = {
    "undefined",      "float32",  "uint8",        "int8",           "uint16",
    "int16",          "int32",    "int64",        "string",         "bool",
    "float16",        "float64",  "uint32",       "uint64",         "complex64",
    "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
    "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
    "uint2",          "int2"};

// A longer list of sizes is neither a shape nor the parts of a split.
constexpr int64_t kMaxSizes = 1 << 16;

std::string InputName(size_t index) { return fmt::format("input {}", index); }

}  // namespace

void Subgraph::ExpectArity(size_t input_count, size_t output_count) const {
  if (inputs != input_count || outputs != output_count) {
    RefuseUnsupported("a graph within it has {} inputs and {} outputs, expected {} and {}", inputs,
                      outputs, input_count, output_count);
  }
}

Values Call::Apply(const Operator& op) {
  ExpectNarrowTypesHandled(op.name, "input", inputs_);
  Values outputs = op.define(*this);
  ExpectNarrowTypesHandled(op.name, "output", outputs);
  RefuseUnreadAttributes();
  if (!widened_.contains(typed_like) || !IsHalf(inputs_[typed_like]->dtype)) return outputs;
  for (size_t index = 0; index < std::min(outputs.size(), typed_outputs); ++index) {
    ValueRef& output = outputs[index];
    if (!output || output->dtype != DType::kF32) continue;
    output = ops::AsResult(graph, output, inputs_[typed_like]->dtype);
  }
  return outputs;
}

Values Call::Delegate(const Operator& op, Values inputs) {
  Call other(graph, opset, std::move(inputs), wanted_outputs_, attributes_);
  Values outputs = op.define(other);
  read_.merge(other.read_);
  return outputs;
}

ValueRef Call::AnyInput(size_t index) const {
  read_inputs_.insert(index);
  return index < inputs_.size() ? inputs_[index] : nullptr;
}

ValueRef Call::StoredInput(size_t index) const {
  return ExpectTensor(AnyInput(index), InputName(index));
}

ValueRef Call::Input(size_t index) {
  if (!widened_.contains(index)) widened_.emplace(index, ops::Widen(graph, StoredInput(index)));
  return widened_.at(index);
}

ValueRef Call::OptionalInput(size_t index) { return AnyInput(index) ? Input(index) : nullptr; }

ValueRef Call::FloatInput(size_t index) {
  ValueRef input = Input(index);
  if (!IsFloat(input->dtype))
    Refuse("input {} is {}, and must be a float", index, Name(input->dtype));
  return input;
}

Values Call::AllInputs() {
  Values inputs = {Input(0)};
  for (size_t index = 1; index < inputs_.size(); ++index) inputs.push_back(Input(index));
  return inputs;
}

Tensor Call::ConstantInput(size_t index) {
  const ValueRef input = StoredInput(index);
  if (input->constant) return *input->constant;
  if (const std::optional<Dims> dims = AsDims(input->shape);
      dims && CheckedElementCount(*dims) == 0)
    return {input->dtype, *dims};
  if (!FactsOf(input).example) {
    throw NotConstant(InputName(index) + " must be known at compile time, but depends on the data",
                      {input}, {});
  }
  RequireExample(graph, input, InputName(index));
  return *FactsOf(input).example;
}

Dims Call::IntegerInput(size_t index) {
  ExpectIntegers(StoredInput(index), InputName(index));
  return ConstantInput(index).ToVector<int64_t>();
}

Exprs Call::SizesInput(size_t index) {
  const ValueRef input = StoredInput(index);
  ExpectIntegers(input, InputName(index));
  const int64_t count = Fixed(Product(input->shape));
  if (count > kMaxSizes)
    RefuseUnsupported("input {} holds {} sizes, and the limit is {}", index, count, kMaxSizes);
  Exprs sizes;
  for (int64_t position = 0; position < count; ++position)
    sizes.push_back(graph.Element(input, position));
  return sizes;
}

Expr Call::SizeInput(size_t index) {
  ExpectIntegers(StoredInput(index), InputName(index));
  return graph.Element(ops::AsScalar(graph, StoredInput(index), InputName(index)), 0);
}

Shape Call::ShapeInput(size_t index) {
  Shape shape = SizesInput(index);
  for (Expr& dim : shape) dim = graph.Dimension(dim);
  return shape;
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

bool Call::HasMovedInput(const std::string& name, int64_t since, size_t input) const {
  if (AnyInput(input) && opset < since)
    RefuseUnsupported("{} is an attribute before opset {}, not an input", name, since);
  return AnyInput(input) != nullptr;
}

std::optional<Dims> Call::Integers(const std::string& name, int64_t since, size_t input) {
  if (HasMovedInput(name, since, input)) return IntegerInput(input);
  return opset < since ? Find<Dims>(name) : std::nullopt;
}

std::optional<Exprs> Call::Sizes(const std::string& name, int64_t since, size_t input) {
  if (HasMovedInput(name, since, input)) return SizesInput(input);
  const std::optional<Dims> listed = Integers(name, since, input);
  return listed ? std::optional(ToShape(*listed)) : std::nullopt;
}

void Call::RefuseUnreadAttributes() const {
  for (const auto& [name, value] : attributes_) {
    if (read_.contains(name)) continue;
    RefuseAttribute(name, opset == kOpsetOfOtherDomains
                              ? "is not supported"
                              : fmt::format("is not supported in opset {}", opset));
  }
}

void Call::RefuseUnreadInputs() const {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (inputs_[index] && !read_inputs_.contains(index))
      RefuseUnsupported("its input {} is not supported", index);
  }
}

void Call::RefuseAttribute(const std::string& name, std::string_view problem) {
  RefuseUnsupported("attribute {} {}", Quoted(name), problem);
}

void RequireExample(GraphBuilder& graph, const ValueRef& input, std::string_view what) {
  const Tensor& example = *FactsOf(input).example;
  ops::RequireAll(graph, ops::Equal(graph, input, NewConstant(example)),
                  fmt::format("{} must be [{}], as it was when the model was compiled", what,
                              fmt::join(example.ToVector<double>(), ", ")));
}

DType OnnxType(int64_t code) {
  if (code < 0 || code >= std::ssize(kOnnxTypes))
    RefuseUnsupported("element type {} is not supported", code);
  const std::optional<DType> dtype = DTypeNamed(kOnnxTypes[code]);
  if (!dtype) RefuseUnsupported("element type {} is not supported", kOnnxTypes[code]);
  return *dtype;
}

int OnnxCode(DType dtype) {
  return static_cast<int>(std::ranges::find(kOnnxTypes, Name(dtype)) - kOnnxTypes);
}

}  // namespace tunesmith
