#pragma once

#include "compiler/ops/quantization.h"

// Ways in which several of ONNX Runtime's operators read their inputs and attributes.
namespace tunesmith::microsoft {

// `x` with input `index`, if there is one, added along the last axis.
ValueRef Biased(Call& call, const ValueRef& x, size_t index);

// Integers with one scale, and one zero point or none. The numbers are those of inputs.
ops::Quantized PerTensor(Call& call, size_t integers, size_t scale, size_t zero);
// The same, but there may be one of those for each column.
ops::Quantized PerColumn(Call& call, size_t integers, size_t scale, size_t zero);

// Quantises by input `scale` and the zero point after it. Without that, to the type of `like`.
ValueRef ToOutput(Call& call, const ValueRef& y, size_t scale, const ValueRef& like);

// The scale of attention's scores, unless it is the usual one.
std::optional<float> StatedScale(Call& call);

// Accepts an attribute only at a value that switches its feature off.
void ExpectOff(Call& call, const std::string& name);

}  // namespace tunesmith::microsoft
