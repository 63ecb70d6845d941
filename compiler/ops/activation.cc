// Activation functions.

#include <cfloat>
#include <cmath>
#include <numbers>

#include "compiler/ops/elementwise.h"
#include "compiler/ops/formulas.h"
#include "compiler/ops/numbers.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shape_rules.h"

namespace tunesmith {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

Expr Mish(const Expr& x) { return x * Tanh(Softplus(x)); }
Expr HardSwish(const Expr& x) { return x * Clamp(Fma(x, 1.0 / 6, 0.5), 0, 1); }
Expr Celu(const Expr& x, float alpha) { return Max(x, 0) + Min(ExpMinusOne(x / alpha) * alpha, 0); }
Expr Swish(const Expr& x, float alpha) { return x * Sigmoid(x * alpha); }

Expr Gelu(const Expr& x) { return x * 0.5 * (1 + Erf(x * (1 / sqrt2))); }
Expr GeluTanh(const Expr& x) {
  return x * Sigmoid(x * Fma(x * x, 0.044715, 1) * (2 * sqrt2 * inv_sqrtpi));
}
Expr Sloped(const Expr& x, const Expr& slope) { return Select(Less(x, 0), x * slope, x); }

template <Expr (*kFormula)(const Expr&, float), int kSmoothInputs = 1>
ValueRef WithAlpha(Invocation& op) {
  const float alpha = op.Float("alpha");
  return op.Elementwise(1, kSmoothInputs, [&](const Exprs& x) { return kFormula(x[0], alpha); });
}

ValueRef DefineSelu(Invocation& op) {
  const float alpha = op.Float("alpha");
  const float gamma = op.Float("gamma");
  return op.Elementwise(1, 1, [&](const Exprs& x) { return Elu(x[0], alpha) * gamma; });
}

ValueRef DefineHardSigmoid(Invocation& op) {
  const float alpha = op.Float("alpha");
  const float beta = op.Float("beta");
  return op.Elementwise(1, 1, [&](const Exprs& x) { return HardSigmoid(x[0], alpha, beta); });
}

ValueRef DefineShrink(Invocation& op) {
  const float bias = op.Float("bias");
  const float lambda = op.Float("lambda");
  return op.Elementwise(1, 0, [&](const Exprs& e) {
    const Expr x = IsFloat(e[0].dtype()) ? e[0] : Cast(DType::kF64, e[0]);
    return Cast(e[0].dtype(),
                Select(Less(x, -lambda), x + bias, Select(Less(lambda, x), x - bias, 0)));
  });
}

ValueRef DefineClipInfinity(Invocation& op) {
  const double end = op.Real("to");
  return op.Elementwise(1, 1, [&](const Exprs& x) {
    return Select(Equal(x[0], std::copysign(HUGE_VAL, end)), end, x[0]);
  });
}

constexpr Primitive kPrimitives[] = {
    {"relu", Smooth<Relu>},
    {"prelu", OfTwo<Sloped, 2>},
    {"at_least", OfTwo<Max, 2>},
    {"at_most", OfTwo<Min, 2>},
    {"clip_infinity", DefineClipInfinity},
    {"selu", DefineSelu},
    {"gelu", Smooth<Gelu>},
    {"gelu_tanh", Smooth<GeluTanh>},
    {"hard_sigmoid", DefineHardSigmoid},
    {"shrink", DefineShrink},
    {"thresholded_relu", WithAlpha<ThresholdedRelu, 0>},
    {"sigmoid", Smooth<Sigmoid>},
    {"tanh", Smooth<Tanh>},
    {"softplus", Smooth<Softplus>},
    {"softsign", Smooth<Softsign>},
    {"mish", Smooth<Mish>},
    {"hard_swish", Smooth<HardSwish>},
    {"leaky_relu", WithAlpha<LeakyRelu>},
    {"elu", WithAlpha<Elu>},
    {"celu", WithAlpha<Celu>},
    {"swish", WithAlpha<Swish>},
};

Values ReadAlpha(Call& call, std::string_view name, float usual) {
  return OnFloats(call, name, {{"alpha", call.Float("alpha", usual)}});
}

Values Selu(Call& call) {
  return OnFloats(
      call, "selu",
      {{"alpha", call.Float("alpha", 1.67326319F)}, {"gamma", call.Float("gamma", 1.05070102F)}});
}

Values HardSigmoidOf(Call& call) {
  return OnFloats(call, "hard_sigmoid",
                  {{"alpha", call.Float("alpha", 0.2F)}, {"beta", call.Float("beta", 0.5F)}});
}

Values GeluOf(Call& call) {
  return OnFloats(call,
                  call.Choice("approximate", {"none", "tanh"}) == "tanh" ? "gelu_tanh" : "gelu");
}

Values Shrink(Call& call) {
  return OnNumbers(call, "shrink",
                   {{"bias", call.Float("bias", 0)}, {"lambda", call.Float("lambd", 0.5F)}});
}

Values PRelu(Call& call) {
  const ValueRef x = call.Input(0);
  ValueRef slope = call.Input(1);
  // Before opset 7 a vector of slopes went by channel.
  if (call.opset < 7 && RankOf(x) > 1 && Same(slope->shape, {x->shape[1]})) {
    slope = ops::PerChannel(call.graph, slope, x, "the slope");
  }
  ExpectSameType({x, slope});
  slope = ops::BroadcastTo(call.graph, slope, x->shape, "the slope");
  return {ops::Invoke(call.graph, "prelu", {x, slope})};
}

// A bound that is left out is the largest finite number, so it clips an infinity.
Values Clip(Call& call) {
  ValueRef x = call.Input(0);
  for (const bool upper : {false, true}) {
    const float sign = upper ? 1 : -1;
    ValueRef bound = call.OptionalInput(upper ? 2 : 1);
    if (call.opset < 11 && !bound) {
      bound =
          ops::Number(call.FloatInput(0)->dtype, call.Float(upper ? "max" : "min", sign * FLT_MAX));
    }
    if (bound) {
      ExpectSameType({x, bound});
      x = ops::Invoke(call.graph, upper ? "at_most" : "at_least",
                      {x, ops::AsScalar(call.graph, bound, "a bound")});
    } else if (IsFloat(x->dtype)) {
      // Finite numbers pass, since what was computed from 16-bit floats may lie past their range.
      const double end = sign * LargestOf(call.StoredInput(0)->dtype);
      x = ops::Invoke(call.graph, "clip_infinity", {x}, {{"to", end}});
    }
  }
  return {x};
}

constexpr Operator kOperators[] = {
    {"Relu", [](Call& c) { return OnNumbers(c, "relu"); }},
    {"PRelu", PRelu},
    {"Clip", Clip},
    {"Selu", Selu},
    {"Gelu", GeluOf},
    {"HardSigmoid", HardSigmoidOf},
    {"Shrink", Shrink},
    {"ThresholdedRelu", [](Call& c) { return ReadAlpha(c, "thresholded_relu", 1); }},
    {"Sigmoid", [](Call& c) { return OnFloats(c, "sigmoid"); }},
    {"Tanh", [](Call& c) { return OnFloats(c, "tanh"); }},
    {"Softplus", [](Call& c) { return OnFloats(c, "softplus"); }},
    {"Softsign", [](Call& c) { return OnFloats(c, "softsign"); }},
    {"Mish", [](Call& c) { return OnFloats(c, "mish"); }},
    {"HardSwish", [](Call& c) { return OnFloats(c, "hard_swish"); }},
    {"LeakyRelu", [](Call& c) { return ReadAlpha(c, "leaky_relu", 0.01F); }},
    {"Elu", [](Call& c) { return ReadAlpha(c, "elu", 1); }},
    {"Celu", [](Call& c) { return ReadAlpha(c, "celu", 1); }},
    {"Swish", [](Call& c) { return ReadAlpha(c, "swish", 1); }},
};

}  // namespace

std::span<const Primitive> ActivationPrimitives() { return kPrimitives; }
std::span<const Operator> ActivationOperators() { return kOperators; }

}  // namespace tunesmith
