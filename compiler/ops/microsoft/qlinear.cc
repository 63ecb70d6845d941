// Operators from 8-bit integers to 8-bit integers. Each dequantises, works in floats and quantises.

#include "compiler/ops/domains.h"
#include "compiler/ops/microsoft/inputs.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

// The input at `index`, whose scale and zero point follow it.
ValueRef Floats(Call& call, size_t index) {
  return ops::Dequantize(call.graph, microsoft::PerTensor(call, index, index + 1, index + 2));
}

Values Binary(Call& call, ValueRef (*combine)(GraphBuilder&, const ValueRef&, const ValueRef&)) {
  const ValueRef a = Floats(call, 0);
  return {microsoft::ToOutput(call, combine(call.graph, a, Floats(call, 3)), 6, call.Input(0))};
}

Values Unary(Call& call, std::string_view name) {
  const ValueRef y = ops::StandardWithAttributesOf(call, name, {Floats(call, 0)});
  return {microsoft::ToOutput(call, y, 3, call.Input(0))};
}

Values Pool(Call& call, std::string_view name) {
  if (!call.Flag("channels_last")) return Unary(call, name);
  GraphBuilder& graph = call.graph;
  ops::Quantized x = microsoft::PerTensor(call, 0, 1, 2);
  ExpectRankAtLeast(x.integers, 3);
  const int last = RankOf(x.integers) - 1;
  x.integers = ops::MoveAxis(graph, x.integers, last, 1);
  const ValueRef y = ops::StandardWithAttributesOf(call, name, {ops::Dequantize(graph, x)});
  return {ops::MoveAxis(graph, microsoft::ToOutput(call, y, 3, x.integers), 1, last)};
}

// An attribute names the opset of the Softmax that it replaced.
Values QLinearSoftmax(Call& call) {
  const ValueRef x = Floats(call, 0);
  const int axis = NormalizeAxis(call.Int("axis", -1), RankOf(x));
  const AxisSet axes = call.Required<int64_t>("opset") < 13 ? AxesFrom(axis, RankOf(x))
                                                            : ToAxisSet({axis}, RankOf(x));
  return {microsoft::ToOutput(call, ops::Softmax(call.graph, x, axes), 3, call.Input(0))};
}

Values QLinearConcat(Call& call) {
  const int axis = NormalizeAxis(call.Required<int64_t>("axis"), RankOf(call.Input(2)));
  Values parts;
  for (size_t index = 2; index < call.input_count(); index += 3)
    parts.push_back(microsoft::ToOutput(call, Floats(call, index), 0, call.Input(2)));
  return {ops::Concat(call.graph, parts, axis)};
}

Values QLinearWhere(Call& call) {
  const ValueRef y =
      ops::Standard(call.graph, "Where", {call.Input(0), Floats(call, 1), Floats(call, 4)});
  return {microsoft::ToOutput(call, y, 7, call.Input(1))};
}

constexpr Operator kOperators[] = {
    {"QuantizeLinear", [](Call& c) { return FindOperator("QuantizeLinear")->define(c); }},
    {"DequantizeLinear", [](Call& c) { return FindOperator("DequantizeLinear")->define(c); }},
    {"QLinearAdd", [](Call& c) { return Binary(c, ops::Add); }},
    {"QLinearMul", [](Call& c) { return Binary(c, ops::Mul); }},
    {"QLinearSigmoid", [](Call& c) { return Unary(c, "Sigmoid"); }},
    {"QLinearLeakyRelu", [](Call& c) { return Unary(c, "LeakyRelu"); }},
    {"QLinearAveragePool", [](Call& c) { return Pool(c, "AveragePool"); }},
    {"QLinearGlobalAveragePool", [](Call& c) { return Pool(c, "GlobalAveragePool"); }},
    {"QLinearSoftmax", QLinearSoftmax},
    {"QLinearConcat", QLinearConcat},
    {"QLinearWhere", QLinearWhere},
};

}  // namespace

std::span<const Operator> QLinearOperators() { return kOperators; }

}  // namespace tunesmith
