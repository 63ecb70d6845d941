#include "compiler/ops/microsoft/inputs.h"

#include "compiler/graph/refusals.h"
#include "compiler/ops/shared.h"
#include "support/text.h"

namespace tunesmith::microsoft {
namespace {

ValueRef Single(Call& call, const ValueRef& parameter) {
  return parameter ? ops::AsScalar(call.graph, parameter, "a scale or a zero point") : nullptr;
}

}  // namespace

ValueRef Biased(Call& call, const ValueRef& x, size_t index) {
  if (!call.OptionalInput(index)) return x;
  ExpectRankAtLeast(x, 1);
  return ops::Add(call.graph, x,
                  ops::Conform(call.graph, call.Input(index), {x->shape.back()}, "the bias"));
}

ops::Quantized PerTensor(Call& call, size_t integers, size_t scale, size_t zero) {
  return {call.Input(integers), Single(call, call.FloatInput(scale)),
          Single(call, call.OptionalInput(zero))};
}

ops::Quantized PerColumn(Call& call, size_t integers, size_t scale, size_t zero) {
  const auto shaped = [&](const ValueRef& parameter) {
    return parameter && IsInteger(Product(parameter->shape), 1) ? Single(call, parameter)
                                                                : parameter;
  };
  return {call.Input(integers), shaped(call.FloatInput(scale)), shaped(call.OptionalInput(zero))};
}

ValueRef ToOutput(Call& call, const ValueRef& y, size_t scale, const ValueRef& like) {
  const ValueRef zero = Single(call, call.OptionalInput(scale + 1));
  return ops::Quantize(call.graph, y, Single(call, call.FloatInput(scale)),
                       zero ? zero : ops::Number(like->dtype, 0));
}

std::optional<float> StatedScale(Call& call) {
  const float scale = call.Float("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

void ExpectOff(Call& call, const std::string& name) {
  if (const int64_t value = call.Int(name, 0); value > 0)
    RefuseUnsupported("attribute {} is {}, and only 0 is supported", Quoted(name), value);
}

}  // namespace tunesmith::microsoft
