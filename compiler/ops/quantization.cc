// Operators between floats and the small integers that stand for them.

#include <cmath>

#include "compiler/ops/convolution.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

// A scale or a zero point, shaped to broadcast with `x`: one for all, one for each position along
// an axis, or one for each block of positions.
ValueRef Spread(GraphBuilder& graph, const ValueRef& parameter, const ValueRef& x,
                int64_t stated_axis, int64_t block = 0) {
  if (IsInteger(Product(parameter->shape), 1)) return ops::Reshape(graph, parameter, {});
  constexpr char kWhat[] = "a scale or a zero point";
  const int axis = NormalizeAxis(stated_axis, RankOf(x));
  const Expr size = x->shape[axis];
  if (block == 0)
    return ops::Reshape(graph, ops::Conform(graph, parameter, {size}, kWhat),
                        With(Shape(RankOf(x) - axis, 1), 0, size));
  if (block < 0 || block > kMaxElements) Refuse("block_size is {}", block);
  const ValueRef blocks = ops::Div(graph, ops::Positions(graph, size), ops::Sizes(graph, {block}));
  return ops::Gather(
      graph,
      ops::Conform(graph, parameter, With(x->shape, axis, (size + (block - 1)) / block), kWhat),
      axis, blocks);
}

// Rounds, moves by the zero point, and saturates to the type of that.
ValueRef ToIntegers(GraphBuilder& graph, const ValueRef& x, const ValueRef& zero) {
  ExpectIntegers(zero, "a zero point");
  const DType dtype = zero->dtype;
  if (SizeOf(dtype) > 2) Refuse("it cannot quantise to {}", Name(dtype));
  const double levels = std::ldexp(1, 8 * SizeOf(dtype));
  const double least = IsSigned(dtype) ? -levels / 2 : 0;
  return ops::Elementwise(graph, "quantize", {}, {x, zero}, 0, [&](const Exprs& e) {
    return Cast(dtype, Clamp(Round(e[0]) + Cast(e[0].dtype(), e[1]), least, least + levels - 1));
  });
}

// As int32. `zero` may be null.
ValueRef Centred(GraphBuilder& graph, const ValueRef& x, const ValueRef& zero) {
  ExpectIntegers(x, "a quantised input");
  if (!zero) return ops::Convert(graph, x, DType::kI32);
  ExpectSameType({x, zero});
  return ops::Elementwise(
      graph, "centre", {}, {x, ops::BroadcastTo(graph, zero, x->shape, "a zero point")}, 0,
      [](const Exprs& e) { return Cast(DType::kI32, e[0]) - Cast(DType::kI32, e[1]); });
}

// Input `index` of QuantizeLinear or DequantizeLinear, or null.
ValueRef Parameter(Call& call, size_t index) {
  const int64_t axis = call.Int("axis", 1);
  const int64_t block = call.Int("block_size", 0);
  return call.OptionalInput(index)
             ? Spread(call.graph, call.Input(index), call.Input(0), axis, block)
             : nullptr;
}

DType TypeOr(Call& call, const std::string& name, DType usual) {
  const int64_t code = call.Int(name, 0);
  return code == 0 ? usual : OnnxType(code);
}

Values QuantizeLinear(Call& call) {
  GraphBuilder& graph = call.graph;
  call.Ignore("saturate");  // It concerns only 8-bit floats.
  const DType precision = TypeOr(call, "precision", call.StoredInput(1)->dtype);
  if (!IsFloat(precision)) Refuse("it cannot divide in {}", Name(precision));
  const auto rounded = [&](const ValueRef& x) {
    return ops::Widen(graph, ops::Convert(graph, x, precision));
  };
  const DType dtype = TypeOr(call, "output_dtype", DType::kU8);
  const ValueRef zero = call.OptionalInput(2) ? Parameter(call, 2) : ops::Number(dtype, 0);
  const ValueRef scale = rounded(Parameter(call, 1));
  return {ToIntegers(graph, rounded(ops::Div(graph, rounded(call.Input(0)), scale)), zero)};
}

Values DequantizeLinear(Call& call) {
  GraphBuilder& graph = call.graph;
  call.typed_outputs = 0;
  const DType dtype = call.FloatInput(1)->dtype;
  const ValueRef scale = Parameter(call, 1);
  const ValueRef y = ops::Mul(
      graph, ops::Convert(graph, Centred(graph, call.Input(0), Parameter(call, 2)), dtype), scale);
  return {ops::Convert(graph, y, TypeOr(call, "output_dtype", call.StoredInput(1)->dtype))};
}

// Its range always takes in zero.
Values DynamicQuantizeLinear(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef x = call.FloatInput(0);
  const auto extent = [&](double sign) {
    const ValueRef most = ops::ReduceMax(graph, ops::Mul(graph, x, ops::Number(x->dtype, sign)),
                                         AxesFrom(0, RankOf(x)));
    return ops::Reshape(
        graph,
        ops::Elementwise(graph, "relu", {}, {most}, 1, [](const Exprs& e) { return Max(e[0], 0); }),
        {});
  };
  const ValueRef below = extent(-1);
  const ValueRef scale = ops::Elementwise(
      graph, "byte_scale", {}, {below, extent(1)}, 0,
      [](const Exprs& e) { return Select(Equal(e[0] + e[1], 0), 1, e[0] + e[1]) / 255; });
  const ValueRef zero =
      ToIntegers(graph, ops::Div(graph, below, scale), ops::Number(DType::kU8, 0));
  return {ToIntegers(graph, ops::Div(graph, x, scale), zero), scale, zero};
}

// A vector for the left factor of a matrix product goes by row.
ValueRef ByRow(GraphBuilder& graph, const ValueRef& parameter) {
  if (!parameter || RankOf(parameter) != 1) return parameter;
  return IsInteger(parameter->shape[0], 1) ? ops::Reshape(graph, parameter, {})
                                           : ops::InsertAxis(graph, parameter, 1);
}

// These take the positions of the second factor and of the two zero points among the inputs.
ValueRef IntegerProduct(Call& call, size_t second, size_t first_zero, size_t second_zero) {
  GraphBuilder& graph = call.graph;
  const ValueRef a = Centred(graph, call.Input(0), ByRow(graph, call.OptionalInput(first_zero)));
  return ops::MatMul(graph, a, Centred(graph, call.Input(second), call.OptionalInput(second_zero)));
}

ValueRef IntegerConvolution(Call& call, size_t second, size_t first_zero, size_t second_zero) {
  const auto centred = [&](size_t index, size_t zero, int axis) {
    const ValueRef x = call.Input(index);
    return Centred(
        call.graph, x,
        call.OptionalInput(zero) ? Spread(call.graph, call.Input(zero), x, axis) : nullptr);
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
  const ValueRef real = ops::Mul(graph, ops::Convert(graph, sums, factor->dtype),
                                 ops::BroadcastTo(graph, factor, sums->shape, "a scale"));
  return {
      ToIntegers(graph, real, ops::BroadcastTo(graph, call.Input(7), sums->shape, "a zero point"))};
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
  return Requantize(call, sums, scale, Spread(graph, call.FloatInput(4), sums, 1));
}

constexpr Operator kOperators[] = {
    {"QuantizeLinear", QuantizeLinear},
    {"DequantizeLinear", DequantizeLinear},
    {"DynamicQuantizeLinear", DynamicQuantizeLinear},
    {"MatMulInteger", [](Call& c) { return Values{IntegerProduct(c, 1, 2, 3)}; }},
    {"ConvInteger", [](Call& c) { return Values{IntegerConvolution(c, 1, 2, 3)}; }},
    {"QLinearMatMul", QLinearMatMul},
    {"QLinearConv", QLinearConv},
};

}  // namespace

std::span<const Operator> QuantizationOperators() { return kOperators; }

}  // namespace tunesmith
