// Products with quantised weights. Each multiplies what it has dequantised, which is the form in
// which passes look for integer arithmetic.

#include "compiler/graph/refusals.h"
#include "compiler/ops/domains.h"
#include "compiler/ops/microsoft/inputs.h"
#include "compiler/ops/recurrent.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

ValueRef Multiply(GraphBuilder& graph, const ops::Quantized& a, const ops::Quantized& b) {
  const ValueRef left = ops::Dequantize(graph, a);
  return ops::MatMul(graph, left, ops::Dequantize(graph, b));
}

// Its bias counts in steps of the integer sums. Without a scale for the output, that is float.
Values QGemm(Call& call) {
  GraphBuilder& graph = call.graph;
  call.typed_like = 1;
  ops::Quantized a = microsoft::PerTensor(call, 0, 1, 2);
  ops::Quantized b = microsoft::PerColumn(call, 3, 4, 5);
  for (const ValueRef& factor : {a.integers, b.integers}) ExpectRank(factor, 2);
  if (call.Flag("transA")) a.integers = ops::Transpose(graph, a.integers, {1, 0});
  if (call.Flag("transB")) b.integers = ops::Transpose(graph, b.integers, {1, 0});
  ValueRef y = Multiply(graph, a, b);
  if (call.OptionalInput(6)) {
    ExpectIntegers(call.Input(6), "C");
    const ValueRef steps =
        ops::Convert(graph, ops::BroadcastTo(graph, call.Input(6), y->shape, "C"), y->dtype);
    y = ops::Add(graph, y, ops::Mul(graph, steps, ops::Mul(graph, a.scale, b.scale)));
  }
  if (const float alpha = call.Float("alpha", 1); alpha != 1)
    y = ops::Mul(graph, y, ops::Number(y->dtype, alpha));
  return {call.OptionalInput(7) ? microsoft::ToOutput(call, y, 7, a.integers) : y};
}

Values DynamicQuantizeMatMul(Call& call) {
  const ops::Quantized a = ops::QuantizeDynamically(call.graph, call.FloatInput(0));
  return {microsoft::Biased(call, Multiply(call.graph, a, microsoft::PerColumn(call, 1, 2, 3)), 4)};
}

// The optimiser cannot tell whose scale is whose, so the first may go by the result's columns.
Values MatMulIntegerToFloat(Call& call) {
  GraphBuilder& graph = call.graph;
  call.typed_like = 2;
  const ops::Quantized b = microsoft::PerColumn(call, 1, 3, 5);
  const ValueRef scale = call.FloatInput(2);
  if (IsInteger(Product(scale->shape), 1))
    return {microsoft::Biased(call, Multiply(graph, microsoft::PerTensor(call, 0, 2, 4), b), 6)};
  const ValueRef zero =
      call.OptionalInput(4) ? ops::AsScalar(graph, call.Input(4), "a_zero_point") : nullptr;
  const ValueRef y = Multiply(graph, {call.Input(0), ops::Number(scale->dtype, 1), zero}, b);
  return {microsoft::Biased(
      call, ops::Mul(graph, y, ops::BroadcastTo(graph, scale, y->shape, "a_scale")), 6)};
}

// What bitsandbytes' codes stand for, as shares of a block's largest weight: FP4, then NF4.
constexpr float kCodes[2][16] = {
    {0, 1 / 192.F, 2 / 3.F, 1, 1 / 3.F, 0.5F, 1 / 6.F, 0.25F, 0, -1 / 192.F, -2 / 3.F, -1, -1 / 3.F,
     -0.5F, -1 / 6.F, -0.25F},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.09105004F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1}};

// Its steps are uneven, so no integer kernel could serve it. The weights become floats at once.
Values MatMulBnb4(Call& call) {
  call.Ignore("training_mode");
  const Dims dims = {call.Required<int64_t>("N"), call.Required<int64_t>("K")};
  const int64_t count = CheckedElementCount(dims);
  const int64_t block = call.Required<int64_t>("block_size");
  const int64_t type = call.Required<int64_t>("quant_type");
  if (type != 0 && type != 1) RefuseUnsupported("quant_type is {}, and must be 0 or 1", type);
  const Tensor packed = call.ConstantInput(1);
  const std::vector<float> peaks = call.ConstantInput(2).ToVector<float>();
  if (block < 1 || packed.dtype() != DType::kU8 || packed.size() != (count + 1) / 2 ||
      std::ssize(peaks) <= (count - 1) / block)
    Refuse("B and absmax do not hold {} weights in blocks of {}", ToString(dims), block);
  call.graph.NoteFolding(count * SizeOf(DType::kF32));
  std::vector<float> weights(count);
  for (int64_t index = 0; index < count; ++index) {
    const auto byte = static_cast<uint8_t>(packed.data()[index / 2]);
    weights[index] = kCodes[type][index % 2 == 0 ? byte >> 4 : byte & 15] * peaks[index / block];
  }
  const ValueRef b = NewConstant(Tensor::Of(DType::kF32, dims, weights));
  return {ops::MatMul(call.graph, call.FloatInput(0), b, call.Flag("transB", true))};
}

constexpr Operator kOperators[] = {
    {"QGemm", QGemm},
    {"DynamicQuantizeMatMul", DynamicQuantizeMatMul},
    {"MatMulIntegerToFloat", MatMulIntegerToFloat},
    {"DynamicQuantizeLSTM", DynamicQuantizeLstm},
    {"MatMulBnb4", MatMulBnb4,
     "`B` and `absmax` are fixed. The library holds the weights as float32."},
};

}  // namespace

std::span<const Operator> QuantizedProductOperators() { return kOperators; }

}  // namespace tunesmith
