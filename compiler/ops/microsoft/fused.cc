// Products, biases and activations that ONNX Runtime's optimisers have joined. They are taken apart
// again, and fusion decides anew.

#include "compiler/graph/refusals.h"
#include "compiler/ops/domains.h"
#include "compiler/ops/microsoft/inputs.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

using microsoft::Biased;

ValueRef Gelu(GraphBuilder& graph, const ValueRef& x, const std::string& approximation = "none") {
  return ops::Standard(graph, "Gelu", {x}, {{"approximate", approximation}});
}

Values BiasGelu(Call& call) { return {Gelu(call.graph, Biased(call, call.FloatInput(0), 1))}; }

Values FastGelu(Call& call) {
  return {Gelu(call.graph, Biased(call, call.FloatInput(0), 1), "tanh")};
}

Values GemmFastGelu(Call& call) {
  const ValueRef product = ops::MatMul(call.graph, call.FloatInput(0), call.Input(1));
  return {Gelu(call.graph, Biased(call, product, 2), "tanh")};
}

Values QuickGelu(Call& call) {
  return {ops::Standard(call.graph, "Swish", {call.Input(0)},
                        {{"alpha", call.Float("alpha", 1.702F)}})};
}

// The second half of the features gates the first.
Values BiasSplitGelu(Call& call) {
  ExpectRankAtLeast(call.FloatInput(0), 1);
  const ValueRef x = Biased(call, call.Input(0), 1);
  const Expr half = x->shape.back() / 2;
  const Values halves = ops::Split(call.graph, x, RankOf(x) - 1, {half, half});
  return {ops::Mul(call.graph, halves[0], Gelu(call.graph, halves[1]))};
}

Values BiasAdd(Call& call) {
  const ValueRef x = Biased(call, call.FloatInput(0), 1);
  return {ops::Add(call.graph, x, ops::Conform(call.graph, call.Input(2), x->shape, "the skip"))};
}

Values FusedMatMul(Call& call) {
  GraphBuilder& graph = call.graph;
  // With the flag, the first axis is one of the matrix's, and the batch follows it.
  const auto batch_first = [&](size_t index, const std::string& flag) {
    const ValueRef x = call.FloatInput(index);
    return call.Flag(flag) && RankOf(x) > 2 ? ops::MoveAxis(graph, x, 0, RankOf(x) - 2) : x;
  };
  ValueRef a = batch_first(0, "transBatchA");
  const ValueRef b = batch_first(1, "transBatchB");
  if (call.Flag("transA") && RankOf(a) > 1)
    a = ops::MoveAxis(graph, a, RankOf(a) - 1, RankOf(a) - 2);
  const ValueRef y = ops::MatMul(graph, a, b, call.Flag("transB") && RankOf(b) > 1);
  const float alpha = call.Float("alpha", 1);
  return {alpha == 1 ? y : ops::Mul(graph, y, ops::Number(y->dtype, alpha))};
}

Values FusedGemm(Call& call) {
  ExpectRank(call.FloatInput(0), 2);
  const ValueRef y = ops::StandardWithAttributesOf(
      call, "Gemm", {call.Input(0), call.Input(1), call.OptionalInput(2)});
  const std::string activation =
      call.Choice("activation", {"Identity", "Relu", "LeakyRelu", "ThresholdedRelu", "Elu", "Selu",
                                 "Sigmoid", "HardSigmoid", "Tanh", "Softplus", "Softsign"});
  Attributes attributes;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    if (const std::optional<float> value = call.Find<float>("activation_" + name))
      attributes.emplace(name, *value);
  }
  return {ops::Standard(call.graph, activation, {y}, attributes)};
}

ValueRef ActivateConvolution(Call& call, const ValueRef& y) {
  GraphBuilder& graph = call.graph;
  const std::string name = call.Choice(
      "activation",
      {"Identity", "Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh"});
  const auto given =
      call.Find<std::vector<float>>("activation_params").value_or(std::vector<float>());
  const size_t needed = name == "Clip" || name == "HardSigmoid" ? 2 : (name == "LeakyRelu" ? 1 : 0);
  if (given.size() != needed)
    RefuseUnsupported("{} takes {} activation_params, not {}", name, needed, given.size());
  if (name == "Clip") {
    return ops::Standard(graph, name,
                         {y, ops::Number(y->dtype, given[0]), ops::Number(y->dtype, given[1])});
  }
  Attributes attributes;
  if (needed > 0) attributes.emplace("alpha", given[0]);
  if (needed > 1) attributes.emplace("beta", given[1]);
  return ops::Standard(graph, name, {y}, attributes);
}

Values FusedConv(Call& call) {
  ValueRef y = ops::StandardWithAttributesOf(call, "Conv",
                                             {call.Input(0), call.Input(1), call.OptionalInput(2)});
  if (call.OptionalInput(3))
    y = ops::Add(call.graph, y, ops::Conform(call.graph, call.Input(3), y->shape, "Z"));
  return {ActivateConvolution(call, y)};
}

// The weights have their channels last too, as the optimiser writes them.
Values NhwcConv(Call& call) {
  const auto channels_first = [&](size_t index) {
    const ValueRef x = call.FloatInput(index);
    ExpectRankAtLeast(x, 3);
    return ops::MoveAxis(call.graph, x, RankOf(x) - 1, 1);
  };
  const ValueRef y = ops::StandardWithAttributesOf(
      call, "Conv", {channels_first(0), channels_first(1), call.OptionalInput(2)});
  return {ops::MoveAxis(call.graph, y, 1, RankOf(y) - 1)};
}

constexpr Operator kOperators[] = {
    {"Gelu", [](Call& c) { return Values{Gelu(c.graph, c.Input(0))}; }},
    {"BiasGelu", BiasGelu},
    {"FastGelu", FastGelu},
    {"GemmFastGelu", GemmFastGelu},
    {"QuickGelu", QuickGelu},
    {"BiasSplitGelu", BiasSplitGelu},
    {"BiasAdd", BiasAdd},
    {"FusedMatMul", FusedMatMul},
    {"FusedGemm", FusedGemm, "No ScaledTanh or ParametricSoftplus."},
    {"FusedConv", FusedConv},
    {"NhwcConv", NhwcConv},
};

}  // namespace

std::span<const Operator> FusedOperators() { return kOperators; }

}  // namespace tunesmith
