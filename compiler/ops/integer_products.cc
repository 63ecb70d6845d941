// Products of quantised integers, as their specification has them. Passes make them 8-bit.

#include "compiler/ops/convolution.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/quantization.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

// A vector for the left factor of a matrix product goes by row.
ValueRef ByRow(GraphBuilder& graph, const ValueRef& parameter) {
  if (!parameter || RankOf(parameter) != 1) return parameter;
  return IsInteger(parameter->shape[0], 1) ? ops::Reshape(graph, parameter, {})
                                           : ops::InsertAxis(graph, parameter, 1);
}

// These take the positions of the second factor and of the two zero points among the inputs.
ValueRef IntegerProduct(Call& call, size_t second, size_t first_zero, size_t second_zero) {
  GraphBuilder& graph = call.graph;
  const ValueRef a =
      ops::Centre(graph, call.Input(0), ByRow(graph, call.OptionalInput(first_zero)));
  return ops::MatMul(graph, a,
                     ops::Centre(graph, call.Input(second), call.OptionalInput(second_zero)));
}

ValueRef IntegerConvolution(Call& call, size_t second, size_t first_zero, size_t second_zero) {
  const auto centred = [&](size_t index, size_t zero, int axis) {
    const ValueRef x = call.Input(index);
    return ops::Centre(call.graph, x,
                       ops::AlongAxis(call.graph, call.OptionalInput(zero), x, axis));
  };
  const ValueRef x = centred(0, first_zero, 1);
  return Convolve(call, x, centred(second, second_zero, 0));
}

// Takes the sums of a QLinear operator to the scale and zero point of its output.
Values Requantize(Call& call, const ValueRef& sums, const ValueRef& first_scale,
                  const ValueRef& second_scale) {
  GraphBuilder& graph = call.graph;
  const ValueRef factor =
      ops::Div(graph, ops::Mul(graph, first_scale, second_scale), call.FloatInput(6));
  return {ops::ToIntegers(graph, ops::Dequantize(graph, {sums, factor}),
                          ops::BroadcastTo(graph, call.Input(7), sums->shape, "a zero point"))};
}

Values QLinearMatMul(Call& call) {
  const ValueRef sums = IntegerProduct(call, 3, 2, 5);
  return Requantize(call, sums, ByRow(call.graph, call.FloatInput(1)), call.FloatInput(4));
}

Values QLinearConv(Call& call) {
  GraphBuilder& graph = call.graph;
  ValueRef sums = IntegerConvolution(call, 3, 2, 5);
  if (call.OptionalInput(8))
    sums = ops::Add(graph, sums, ops::PerChannel(graph, call.Input(8), sums, "the bias"));
  const ValueRef scale = ops::AsScalar(graph, call.FloatInput(1), "x_scale");
  return Requantize(call, sums, scale, ops::AlongAxis(graph, call.FloatInput(4), sums, 1));
}

constexpr Operator kOperators[] = {
    {"MatMulInteger", [](Call& c) { return Values{IntegerProduct(c, 1, 2, 3)}; }},
    {"ConvInteger", [](Call& c) { return Values{IntegerConvolution(c, 1, 2, 3)}; }},
    {"QLinearMatMul", QLinearMatMul},
    {"QLinearConv", QLinearConv},
};

}  // namespace

std::span<const Operator> IntegerProductOperators() { return kOperators; }

}  // namespace tunesmith
