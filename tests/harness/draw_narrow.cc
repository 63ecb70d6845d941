#include "tests/harness/draw_narrow.h"

#include "compiler/ops/basic.h"
#include "compiler/ops/coded_weights.h"
#include "support/arithmetic.h"
#include "tests/harness/property.h"

namespace tunesmith {
namespace {

using enum DType;

DType DrawByteType() { return DrawFlag() ? kU8 : kI8; }

// Over the whole range, or half of it.
ValueRef DrawBytes(TestGraph& graph, const Dims& dims, DType dtype) {
  const double reach = DrawFlag() ? 127 : 64;
  const double middle = dtype == kU8 ? 128 : 0;
  return graph.Weights(dims, dtype, middle - reach, middle + reach);
}

// With a scale, and perhaps a zero point, for all or for each position along `axis`.
ValueRef Dequantized(TestGraph& graph, const ValueRef& bytes, std::optional<int64_t> axis = {}) {
  const Dims dims = axis && DrawFlag() ? Dims{*AsInteger(bytes->shape[*axis])} : Dims();
  Values inputs = {bytes, graph.Weights(dims, kF32, 0.01, 0.02)};
  if (DrawFlag()) inputs.push_back(DrawBytes(graph, dims, bytes->dtype));
  return graph.Apply("DequantizeLinear", inputs, {{"axis", axis.value_or(0)}});
}

ValueRef PerhapsRounded(TestGraph& graph, const ValueRef& y) {
  if (DrawFlag()) return y;
  const ValueRef scale = graph.Weights({}, kF32, 0.1, 0.2);
  return Dequantized(
      graph, graph.Apply("QuantizeLinear", {y, scale, DrawBytes(graph, {}, DrawByteType())}));
}

ValueRef DrawConvolution(TestGraph& graph, DrawnWindow window, int64_t groups, int64_t filters) {
  window.attributes["group"] = groups;
  Dims weights = {groups * filters, window.input[1] / groups};
  weights.insert(weights.end(), window.kernel.begin(), window.kernel.end());
  const ValueRef x = Dequantized(graph, DrawInput(graph, window.input, DrawByteType()));
  const ValueRef w = Dequantized(graph, DrawBytes(graph, weights, DrawByteType()), 0);
  return PerhapsRounded(
      graph, graph.Apply("Conv", {x, w, graph.Weights({weights[0]})}, window.attributes));
}

}  // namespace

ValueRef DrawByteMatMul(TestGraph& graph) {
  const int64_t depth = DrawFlag() ? Draw(1, 40) : DrawFrom<int64_t>({128, 195, 520});
  Dims a = {Draw(1, 45), depth};
  Dims b = {depth, Draw(2, 90)};
  const int64_t batch = Draw(1, 3);
  if (DrawFlag()) a.insert(a.begin(), batch);
  if (DrawFlag()) b.insert(b.begin(), batch);
  const ValueRef x = DrawInput(graph, a, DrawByteType());
  const ValueRef w =
      DrawFlag() ? DrawBytes(graph, b, DrawByteType()) : DrawInput(graph, b, DrawByteType());
  if (DrawFlag()) return ops::Convert(graph.builder(), graph.Apply("MatMulInteger", {x, w}), kF32);
  return PerhapsRounded(graph, graph.Apply("MatMul", {Dequantized(graph, x),
                                                      Dequantized(graph, w, std::ssize(b) - 1)}));
}

ValueRef DrawByteConv(TestGraph& graph) {
  const auto groups = DrawFrom<int64_t>({1, 1, 2, 3});
  return DrawConvolution(graph, DrawWindow(groups * Draw(2, 17)), groups, Draw(2, 37));
}

ValueRef DrawByteSlidingConv(TestGraph& graph) {
  const Dims kernel = DrawFrom<Dims>({{3, 3}, {3, 3}, {1, 3}, {2, 3}});
  return DrawConvolution(graph,
                         {{Draw(1, 2), 2 * Draw(4, 40), Draw(9, 14), Draw(9, 14)},
                          kernel,
                          {{"pads", DrawList(4, 0, 1)}, {"strides", Dims{1, Draw(1, 2)}}}},
                         1, Draw(8, 40));
}

ValueRef DrawByteDepthwise(TestGraph& graph) {
  const int64_t channels = Draw(8, 70);
  return DrawConvolution(graph, DrawWindow(channels), channels, 1);
}

ValueRef DrawBytePool(TestGraph& graph) {
  const DrawnWindow window = DrawWindow(Draw(8, 140));
  const ValueRef x = Dequantized(graph, DrawInput(graph, window.input, DrawByteType()));
  return PerhapsRounded(
      graph, graph.Apply(DrawFlag() ? "AveragePool" : "MaxPool", {x}, window.attributes));
}

ValueRef DrawCodedMatMul(TestGraph& graph) {
  const int bits = DrawFrom<int>({4, 4, 8, 2});
  const auto size = DrawFrom<int64_t>({16, 32, 32, 128});
  const int64_t depth = DrawFlag() ? size * Draw(1, 9) : Draw(1, 1100);
  const Dims blocks = {Draw(2, 70), CeilDiv(depth, size)};
  const ops::CodedWeights weights{
      graph.Weights({blocks[0], blocks[1], size * bits / 8}, kU8, 0, 255), bits, depth,
      graph.Weights(blocks, DrawFlag() ? kF32 : kF16),
      DrawFlag() ? ops::Number(kF32, 2) : graph.Weights(blocks, DrawFlag() ? kU8 : kF32, 0, 3)};
  const Dims x = DrawFlag() ? Dims{Draw(1, 30), depth} : Dims{Draw(1, 3), Draw(1, 5), depth};
  return ops::MultiplyCoded(graph.builder(), DrawInput(graph, x, kF32), weights, DrawFlag());
}

ValueRef DrawNarrowWeightConv(TestGraph& graph) {
  const Dims weights = {Draw(8, 40), Draw(8, 40), 3, 3};
  const ValueRef w = DrawFlag() ? Dequantized(graph, DrawBytes(graph, weights, DrawByteType()), 0)
                                : ops::Widen(graph.builder(), graph.Weights(weights, kF16));
  const ValueRef x =
      graph.Input({1, Draw(6, 12), Draw(6, 12), weights[1]}, DrawFlag() ? kF32 : kF16);
  return graph.Apply("Conv",
                     {ops::Widen(graph.builder(), ops::MoveAxis(graph.builder(), x, 3, 1)), w},
                     {{"pads", DrawList(4, 0, 1)}});
}

ValueRef DrawBfloat16Product(TestGraph& graph) {
  graph.SetPrecision(kBF16);
  const int64_t depth = Draw(32, 90);
  if (DrawFlag())
    return graph.Apply("MatMul", {DrawInput(graph, {Draw(1, 30), depth}, kF32),
                                  graph.Weights({depth, Draw(2, 70)})});
  return graph.Apply("Conv",
                     {DrawInput(graph, {1, depth, 6, 7}, kF32), graph.Weights({21, depth, 3, 3})},
                     {{"pads", DrawList(4, 0, 1)}});
}

}  // namespace tunesmith
