// Activation functions.

#include <cfloat>
#include <cmath>
#include <numbers>

#include "compiler/ops/basic.h"
#include "compiler/ops/formulas.h"
#include "compiler/ops/numbers.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shape_rules.h"

namespace tunesmith {
namespace {

Values Activation(Call& call, std::string name, OpAttributes attributes,
                  const std::function<Expr(const Expr&)>& formula) {
  return {ops::Elementwise(call.graph, std::move(name), std::move(attributes), {call.FloatInput(0)},
                           1, [&](const Exprs& x) { return formula(x[0]); })};
}

Values WithAlpha(Call& call, std::string name, float usual, Expr (*formula)(const Expr&, float)) {
  const float alpha = call.Float("alpha", usual);
  return Activation(call, std::move(name), {{"alpha", alpha}},
                    [&](const Expr& x) { return formula(x, alpha); });
}

Expr Mish(const Expr& x) { return x * Tanh(Softplus(x)); }
Expr HardSwish(const Expr& x) { return x * Clamp(Fma(x, 1.0 / 6, 0.5), 0, 1); }
Expr Celu(const Expr& x, float alpha) { return Max(x, 0) + Min(ExpMinusOne(x / alpha) * alpha, 0); }
Expr Swish(const Expr& x, float alpha) { return x * Sigmoid(x * alpha); }

Values Relu(Call& call) {
  return {ops::Elementwise(call.graph, "relu", {}, {call.Input(0)}, 1,
                           [](const Exprs& x) { return Max(x[0], 0); })};
}

Values Selu(Call& call) {
  const float alpha = call.Float("alpha", 1.67326319F);
  const float gamma = call.Float("gamma", 1.05070102F);
  return Activation(call, "selu", {{"alpha", alpha}, {"gamma", gamma}},
                    [&](const Expr& x) { return Elu(x, alpha) * gamma; });
}

Values HardSigmoidOf(Call& call) {
  const float alpha = call.Float("alpha", 0.2F);
  const float beta = call.Float("beta", 0.5F);
  return Activation(call, "hard_sigmoid", {{"alpha", alpha}, {"beta", beta}},
                    [&](const Expr& x) { return HardSigmoid(x, alpha, beta); });
}

Values Gelu(Call& call) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  if (call.Choice("approximate", {"none", "tanh"}) == "tanh") {
    return Activation(call, "gelu_tanh", {}, [](const Expr& x) {
      return x * Sigmoid(x * Fma(x * x, 0.044715, 1) * (2 * sqrt2 * inv_sqrtpi));
    });
  }
  return Activation(call, "gelu", {},
                    [](const Expr& x) { return x * 0.5 * (1 + Erf(x * (1 / sqrt2))); });
}

Values Threshold(Call& call) {
  const float alpha = call.Float("alpha", 1);
  return {ops::Elementwise(call.graph, "thresholded_relu", {{"alpha", alpha}}, {call.FloatInput(0)},
                           0, [&](const Exprs& x) { return ThresholdedRelu(x[0], alpha); })};
}

Values Shrink(Call& call) {
  const float bias = call.Float("bias", 0);
  const float lambda = call.Float("lambd", 0.5F);
  return {ops::Elementwise(call.graph, "shrink", {{"bias", bias}, {"lambda", lambda}},
                           {call.Input(0)}, 0, [&](const Exprs& e) {
                             const Expr x = IsFloat(e[0].dtype()) ? e[0] : Cast(DType::kF64, e[0]);
                             return Cast(e[0].dtype(),
                                         Select(Less(x, -lambda), x + bias,
                                                Select(Less(lambda, x), x - bias, 0)));
                           })};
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
  return {ops::Elementwise(call.graph, "prelu", {}, {x, slope}, 2, [](const Exprs& e) {
    return Select(Less(e[0], 0), e[0] * e[1], e[0]);
  })};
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
      x = ops::Elementwise(
          call.graph, upper ? "at_most" : "at_least", {},
          {x, ops::AsScalar(call.graph, bound, "a bound")}, 2,
          [&](const Exprs& e) { return upper ? Min(e[0], e[1]) : Max(e[0], e[1]); });
    } else if (IsFloat(x->dtype)) {
      // Finite numbers pass, since what was computed from 16-bit floats may lie past their range.
      const double end = sign * LargestOf(call.StoredInput(0)->dtype);
      x = ops::Elementwise(call.graph, "clip_infinity", {{"to", end}}, {x}, 1, [&](const Exprs& e) {
        return Select(Equal(e[0], sign * HUGE_VAL), end, e[0]);
      });
    }
  }
  return {x};
}

constexpr Operator kOperators[] = {
    {"Relu", Relu},
    {"PRelu", PRelu},
    {"Clip", Clip},
    {"Selu", Selu},
    {"Gelu", Gelu},
    {"HardSigmoid", HardSigmoidOf},
    {"Shrink", Shrink},
    {"ThresholdedRelu", Threshold},
    {"Sigmoid", [](Call& c) { return Activation(c, "sigmoid", {}, Sigmoid); }},
    {"Tanh", [](Call& c) { return Activation(c, "tanh", {}, Tanh); }},
    {"Softplus", [](Call& c) { return Activation(c, "softplus", {}, Softplus); }},
    {"Softsign", [](Call& c) { return Activation(c, "softsign", {}, Softsign); }},
    {"Mish", [](Call& c) { return Activation(c, "mish", {}, Mish); }},
    {"HardSwish", [](Call& c) { return Activation(c, "hard_swish", {}, HardSwish); }},
    {"LeakyRelu", [](Call& c) { return WithAlpha(c, "leaky_relu", 0.01F, LeakyRelu); }},
    {"Elu", [](Call& c) { return WithAlpha(c, "elu", 1, Elu); }},
    {"Celu", [](Call& c) { return WithAlpha(c, "celu", 1, Celu); }},
    {"Swish", [](Call& c) { return WithAlpha(c, "swish", 1, Swish); }},
};

}  // namespace

std::span<const Operator> ActivationOperators() { return kOperators; }

}  // namespace tunesmith
