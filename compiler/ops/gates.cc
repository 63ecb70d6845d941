#include "compiler/ops/gates.h"

#include <algorithm>

#include "compiler/ops/basic.h"
#include "compiler/ops/formulas.h"

namespace tunesmith {
namespace {

constexpr GateFunction kFunctions[] = {
    {"relu", [](const Expr& x, float, float) { return Relu(x); }},
    {"tanh", [](const Expr& x, float, float) { return Tanh(x); }},
    {"sigmoid", [](const Expr& x, float, float) { return Sigmoid(x); }},
    {"softsign", [](const Expr& x, float, float) { return Softsign(x); }},
    {"softplus", [](const Expr& x, float, float) { return Softplus(x); }},
    {"leakyrelu", [](const Expr& x, float alpha, float) { return LeakyRelu(x, alpha); }, 0.01F},
    {"thresholdedrelu", [](const Expr& x, float alpha, float) { return ThresholdedRelu(x, alpha); },
     1},
    {"elu", [](const Expr& x, float alpha, float) { return Elu(x, alpha); }, 1},
    {"affine", [](const Expr& x, float alpha, float beta) { return x * alpha + beta; }, 1, 0},
    {"scaledtanh", [](const Expr& x, float alpha, float beta) { return Tanh(x * beta) * alpha; }, 1,
     1},
    {"hardsigmoid", HardSigmoid, 0.2F, 0.5F},
};

Gating ReadGating(Invocation& op, size_t functions) {
  Gating gating{.couples = op.Flag("coupled")};
  if (op.given.Has("clip")) gating.clip = op.Float("clip");
  for (const OpAttribute& attribute : op.given) {
    const GateFunction* known = FindGateFunction(attribute.name);
    if (known == nullptr) continue;
    GateFunction& function = gating.functions.emplace_back(*known);
    if (attribute.items.size() != 2) continue;
    if (function.alpha) function.alpha = AsNumber<float>(attribute.items[0]);
    if (function.beta) function.beta = AsNumber<float>(attribute.items[1]);
  }
  if (gating.functions.size() != functions) Refuse("it needs {} activations", functions);
  return gating;
}

Expr Activate(const Gating& gating, int function, const Expr& x) {
  const GateFunction& f = gating.functions[function];
  return f.formula(x, f.alpha.value_or(0), f.beta.value_or(0));
}

Expr Gate(const Gating& gating, int function, const Expr& x) {
  return Activate(gating, function, gating.clip ? Clamp(x, -*gating.clip, *gating.clip) : x);
}

Expr RnnState(const Gating& gating, const Exprs& e) { return Gate(gating, 0, e[0]); }

Expr Blend(const Gating& gating, const Expr& before, const Expr& update, const Expr& candidate) {
  const Expr kept = Gate(gating, 0, update);
  return (1 - kept) * Gate(gating, 1, candidate) + kept * before;
}

// The state, and then what each gate gets from the input and from the state.
Expr GruLateReset(const Gating& gating, const Exprs& e) {
  return Blend(gating, e[0], e[1] + e[2], e[5] + Gate(gating, 0, e[3] + e[4]) * e[6]);
}

Expr GruReset(const Gating& gating, const Exprs& e) { return e[0] * Gate(gating, 0, e[1]); }

// The state, the update gate, and the two parts of the candidate.
Expr GruState(const Gating& gating, const Exprs& e) {
  return Blend(gating, e[0], e[1], e[2] + e[3]);
}

// The memory, the input gate, the forget gate and the candidate.
Expr LstmMemory(const Gating& gating, const Exprs& e) {
  const Expr admitted = Gate(gating, 0, e[1]);
  return (gating.couples ? 1 - admitted : Gate(gating, 0, e[2])) * e[0] +
         admitted * Gate(gating, 1, e[3]);
}

Expr LstmOutput(const Gating& gating, const Exprs& e) {
  return Gate(gating, 0, e[0]) * Activate(gating, 2, e[1]);
}

template <Expr (*kFormula)(const Gating&, const Exprs&), size_t kInputs, size_t kActivations>
ValueRef Gated(Invocation& op) {
  const Gating gating = ReadGating(op, kActivations);
  op.ExpectInputs(kInputs);
  return ops::Elementwise(op.graph, op.name, gating.Attributes(), op.inputs, 0,
                          std::bind_front(kFormula, gating));
}

constexpr Primitive kPrimitives[] = {
    {"rnn_state", Gated<RnnState, 1, 1>},     {"gru_late_reset", Gated<GruLateReset, 7, 2>},
    {"gru_reset", Gated<GruReset, 2, 2>},     {"gru_state", Gated<GruState, 4, 2>},
    {"lstm_memory", Gated<LstmMemory, 4, 3>}, {"lstm_output", Gated<LstmOutput, 2, 3>},
};

}  // namespace

const GateFunction* FindGateFunction(std::string_view name) {
  const GateFunction* found = std::ranges::find(kFunctions, name, &GateFunction::name);
  return found == std::end(kFunctions) ? nullptr : found;
}

OpAttributes Gating::Attributes() const {
  OpAttributes attributes;
  for (const GateFunction& f : functions) {
    const std::vector<float> parameters = {f.alpha.value_or(0), f.beta.value_or(0)};
    attributes.Add(f.alpha ? OpAttribute(f.name, parameters, OpAttribute::Spelling::kColons)
                           : Flag(f.name));
  }
  if (clip) attributes.Add({"clip", *clip});
  attributes.Add(Flag("coupled", couples));
  return attributes;
}

std::span<const Primitive> RecurrentPrimitives() { return kPrimitives; }

}  // namespace tunesmith
