#pragma once

#include "compiler/ops/quantization.h"
#include "compiler/passes/rewriter.h"
#include "support/narrow.h"

// What the passes on quantised tensors share.

namespace tunesmith {

// What a `dequantize` or a `centre` node takes. The second has no scale.
ops::Quantized InputsOf(const Node& node);

// Those of the node with that name that makes `value`, if there is one.
std::optional<ops::Quantized> QuantizedIn(Rewriter& rewriter, const ValueRef& value,
                                          std::string_view operation = "dequantize");

// With its scale and zero point as scalars, if it has one of each for all its elements.
std::optional<ops::Quantized> PerTensor(GraphBuilder& graph, ops::Quantized x);

// Whether a node rounds floats to the type of its zero point.
inline bool IsRounding(const Node& node) {
  return node.Is("quantize") && node.output()->dtype == node.inputs[1]->dtype;
}

// The one element of a constant.
std::optional<double> NumberIn(const ValueRef& value);

// The least and the greatest of a constant's bytes.
Interval RangeOfBytes(const Tensor& bytes);

// Whether `parameter`, which broadcasts to `x`, is the same all along an axis of that.
bool IsEvenAlong(const ValueRef& parameter, const ValueRef& x, int axis);

// Signed bytes as unsigned ones or the reverse, which moves each by 128.
ValueRef FlipSign(GraphBuilder& graph, const ValueRef& bytes);

// Constant bytes less their zero point, as int8 if that holds them all and otherwise as int16.
ValueRef CentredWeights(GraphBuilder& graph, const ops::Quantized& weights);

// As float32. Unlike ops::Convert, it folds a 16-bit constant.
ValueRef AsFloat(GraphBuilder& graph, const ValueRef& x);

}  // namespace tunesmith
