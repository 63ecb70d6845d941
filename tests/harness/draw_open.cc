#include "tests/harness/draw_open.h"

#include "tests/harness/property.h"

namespace tunesmith {
namespace {

Dims DrawSamples() { return {Draw(1, 3), Draw(4, 90)}; }

}  // namespace

ValueRef DrawOpenDense(TestGraph& graph) {
  const int64_t depth = Draw(1, 70);
  const int64_t columns = Draw(2, 70);
  const ValueRef x = graph.OpenInput({graph.Open({1, 2}), graph.Open(DrawSamples()), depth});
  const ValueRef y = graph.Apply("MatMul", {x, graph.Weights({depth, columns})});
  return graph.Apply("Add", {y, graph.Weights({columns})});
}

ValueRef DrawLargeOpenDense(TestGraph& graph) {
  const int64_t depth = 32 * Draw(3, 8);
  const ValueRef x = graph.OpenInput({graph.Open({1, 2}), graph.Open({Draw(1, 9), 40}), depth});
  return graph.Apply("Relu", {graph.Apply("MatMul", {x, graph.Weights({depth, Draw(96, 130)})})});
}

ValueRef DrawOpenAttention(TestGraph& graph) {
  const Expr heads = DrawFlag() ? graph.Open({1, 2}) : Expr(2);
  const Expr keys = graph.Open(DrawSamples());
  const int64_t depth = Draw(1, 40);
  const ValueRef q = graph.OpenInput({heads, graph.Open(DrawSamples()), depth});
  const ValueRef k =
      graph.Apply("Transpose", {graph.OpenInput({keys, heads, depth})}, {{"perm", Dims{1, 2, 0}}});
  const ValueRef weights = graph.Apply("Softmax", {graph.Apply("MatMul", {q, k})});
  return graph.Apply("MatMul", {weights, graph.OpenInput({heads, keys, Draw(16, 50)})});
}

ValueRef DrawOpenQueriesAndKeys(TestGraph& graph) {
  const Expr batch = graph.Open({1, 2});
  const int64_t depth = Draw(16, 80);
  const ValueRef q = graph.OpenInput({batch, Draw(1, 4), graph.Open({1, 2}), depth});
  const ValueRef k = graph.OpenInput({batch, 1, graph.Open({5, 90}), depth});
  const ValueRef turned = graph.Apply("Transpose", {k}, {{"perm", Dims{0, 1, 3, 2}}});
  return graph.Apply("Relu", {graph.Apply("MatMul", {q, turned})});
}

ValueRef DrawOpenProduct(TestGraph& graph) {
  const Expr depth = graph.Open(DrawSamples());
  return graph.Apply("MatMul", {graph.OpenInput({graph.Open(DrawSamples()), depth}),
                                graph.OpenInput({depth, graph.Open(DrawSamples())})});
}

ValueRef DrawOpenConvolution(TestGraph& graph) {
  const int64_t groups = DrawFrom<int64_t>({1, 2, 12});
  const ValueRef x = graph.OpenInput({graph.Open({1, 2}), 12, graph.Open(DrawSamples()),
                                      DrawFlag() ? graph.Open(DrawSamples()) : Expr(9)});
  return graph.Apply(
      "Conv", {x, graph.Weights({12, 12 / groups, 3, 3})},
      {{"pads", Dims{2, 2, 1, 1}}, {"strides", DrawList(2, 1, 2)}, {"group", groups}});
}

ValueRef DrawOpenWinograd(TestGraph& graph) {
  const auto side = [&] { return DrawFlag() ? graph.Open(DrawSamples()) : Expr(Draw(3, 9)); };
  const ValueRef x = graph.OpenInput({graph.Open({1, 2}), side(), side(), 16});
  return graph.Apply(
      "Conv",
      {graph.Apply("Transpose", {x}, {{"perm", Dims{0, 3, 1, 2}}}), graph.Weights({24, 16, 3, 3})},
      {{"pads", Dims{2, 2, 1, 1}}});
}

ValueRef DrawOpenWindow(TestGraph& graph) {
  const int64_t channels = Draw(2, 40);
  const ValueRef input =
      graph.OpenInput({1, graph.Open(DrawSamples()), graph.Open(DrawSamples()), channels});
  const ValueRef x = graph.Apply("Transpose", {input}, {{"perm", Dims{0, 3, 1, 2}}});
  const int64_t taps = Draw(2, 5);
  const int64_t before = Draw(1, taps - 1);
  Attributes window = {{"kernel_shape", Dims{2, taps}},
                       {"strides", DrawList(2, 1, 2)},
                       {"pads", Dims{1, before, 1, taps - before}}};
  if (DrawFlag()) return graph.Apply("MaxPool", {x}, window);
  window["group"] = channels;
  return graph.Apply("Conv", {x, graph.Weights({channels, 1, 2, taps})}, window);
}

ValueRef DrawOpenMobileBlock(TestGraph& graph) {
  const ValueRef x = graph.OpenInput({graph.Open({1, 3}), 3, 64, 64});
  const ValueRef wide = graph.Apply("Conv", {x, graph.Weights({32, 3, 1, 1})});
  return graph.Apply("Conv", {wide, graph.Weights({32, 1, 3, 3})},
                     {{"pads", Dims(4, 1)}, {"group", int64_t{32}}});
}

}  // namespace tunesmith
