#include "compiler/passes/quantized.h"

#include <algorithm>

#include "compiler/ops/basic.h"
#include "compiler/ops/shape_rules.h"

namespace tunesmith {
namespace {

constexpr int kHalfOfAByte = 128;

template <typename Byte>
Interval RangeAs(const Tensor& bytes) {
  Byte least = std::numeric_limits<Byte>::max();
  Byte most = std::numeric_limits<Byte>::min();
  for (const char byte : bytes.bytes()) {
    least = std::min(least, static_cast<Byte>(byte));
    most = std::max(most, static_cast<Byte>(byte));
  }
  return {least, most};
}

}  // namespace

ops::Quantized InputsOf(const Node& node) {
  const size_t zero = node.Is("dequantize") ? 2 : 1;
  return {node.inputs[0], zero == 2 ? node.inputs[1] : nullptr,
          node.inputs.size() > zero ? node.inputs[zero] : nullptr};
}

std::optional<ops::Quantized> QuantizedIn(Rewriter& rewriter, const ValueRef& value,
                                          std::string_view operation) {
  const std::optional<Node> maker = rewriter.MakerOf(value, operation);
  return maker ? std::optional(InputsOf(*maker)) : std::nullopt;
}

std::optional<ops::Quantized> PerTensor(GraphBuilder& graph, ops::Quantized x) {
  for (ValueRef* parameter : {&x.scale, &x.zero}) {
    if (*parameter == nullptr) continue;
    if (!IsInteger(Product((*parameter)->shape), 1)) return std::nullopt;
    *parameter = ops::Reshape(graph, *parameter, {});
  }
  return x;
}

std::optional<double> NumberIn(const ValueRef& value) {
  if (!value->constant || value->constant->size() != 1) return std::nullopt;
  return value->constant->ToVector<double>()[0];
}

Interval RangeOfBytes(const Tensor& bytes) {
  return IsSigned(bytes.dtype()) ? RangeAs<int8_t>(bytes) : RangeAs<uint8_t>(bytes);
}

bool IsEvenAlong(const ValueRef& parameter, const ValueRef& x, int axis) {
  const int own = parameter ? axis - (RankOf(x) - RankOf(parameter)) : -1;
  return own < 0 || IsInteger(parameter->shape[own], 1);
}

ValueRef FlipSign(GraphBuilder& graph, const ValueRef& bytes) {
  const DType other = IsSigned(bytes->dtype) ? DType::kU8 : DType::kI8;
  // The interpreter would take seconds over large weights.
  if (bytes->constant) {
    std::string flipped(bytes->constant->bytes());
    for (char& byte : flipped) byte = static_cast<char>(byte ^ kHalfOfAByte);
    return NewConstant({other, bytes->constant->dims(), std::move(flipped)});
  }
  return ops::Invoke(graph, "flip_sign", {bytes});
}

ValueRef CentredWeights(GraphBuilder& graph, const ops::Quantized& weights) {
  if (!weights.zero && IsSigned(weights.integers->dtype)) return weights.integers;
  const Values inputs = {weights.integers,
                         weights.zero ? weights.zero : ops::Number(DType::kU8, 0)};
  const ValueRef wide = ops::Invoke(graph, "centre_bytes", inputs);
  const auto fits = [](int16_t weight) { return weight == static_cast<int8_t>(weight); };
  return wide->constant && std::ranges::all_of(wide->constant->ToVector<int16_t>(), fits)
             ? ops::Convert(graph, wide, DType::kI8)
             : wide;
}

ValueRef AsFloat(GraphBuilder& graph, const ValueRef& x) {
  if (x->dtype == DType::kF32) return x;
  return ops::Invoke(graph, "cast", {x}, {{"to", DType::kF32}});
}

}  // namespace tunesmith
