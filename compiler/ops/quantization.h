#pragma once

#include "compiler/ops/call.h"

// Floats and the small integers that stand for them. An operator on such integers dequantises,
// works in floats and quantises, and passes find the integer arithmetic in that.
namespace tunesmith::ops {

// The floats (integers - zero) * scale. The last two broadcast to the first, and `zero` may be
// null.
struct Quantized {
  ValueRef integers;
  ValueRef scale;
  ValueRef zero;
};

// Whether a zero point is null, or a constant of zeros.
bool IsAbsent(const ValueRef& zero);

ValueRef Dequantize(GraphBuilder& graph, const Quantized& x);

// integers - zero, as int32.
ValueRef Centre(GraphBuilder& graph, const ValueRef& integers, const ValueRef& zero);

// Rounds, moves by the zero point, and saturates to the type of that.
ValueRef ToIntegers(GraphBuilder& graph, const ValueRef& x, const ValueRef& zero);

// The same for x / scale.
ValueRef Quantize(GraphBuilder& graph, const ValueRef& x, const ValueRef& scale,
                  const ValueRef& zero);

// To uint8, with the one scale and zero point that span `x` and zero.
Quantized QuantizeDynamically(GraphBuilder& graph, const ValueRef& x);

// A scale or a zero point, shaped to broadcast with `x`: one for all, or one for each position
// along an axis. Null stays null.
ValueRef AlongAxis(GraphBuilder& graph, const ValueRef& parameter, const ValueRef& x, int64_t axis);

}  // namespace tunesmith::ops
