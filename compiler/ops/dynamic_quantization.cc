// Quantising with a scale and a zero point that each run finds.

#include "compiler/ops/quantization.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

// How far each row reaches above zero and below it, along a new last axis. Threads share the rows
// as they did when they made them.
ValueRef ReachOfRows(GraphBuilder& graph, const ValueRef& x) {
  const Shape rows = Sublist(x->shape, 0, RankOf(x) - 1);
  Definition op(graph, "row_reach", {}, {x});
  op.compute().layout = Layout::kRowMajor;
  return op.Finish(Reduce(Concatenate({rows, {2}}), Reducer::kMax, {x->shape.back()},
                          [&](const Exprs& at, const Exprs& within) {
                            const Expr element = op.input(0)(With(at, rows.size(), within[0]));
                            return element * Cast(element.dtype(), 1 - at.back() * 2);
                          }));
}

}  // namespace

ops::Quantized ops::QuantizeDynamically(GraphBuilder& graph, const ValueRef& x) {
  const ValueRef rows = ReachOfRows(graph, RankOf(x) == 0 ? Reshape(graph, x, {1}) : x);
  AxisSet others(RankOf(rows), true);
  others.back() = false;
  const ValueRef reach = Reshape(graph, ReduceMax(graph, rows, others), {2});
  const Values sides = {Pick(graph, reach, 0, 0), Pick(graph, reach, 0, 1)};
  const ValueRef scale = Elementwise(graph, "byte_step", {}, sides, 0, [](const Exprs& e) {
    const Expr span = Max(e[0], 0) + Max(e[1], 0);
    return Select(tunesmith::Equal(span, 0), 1, span) / 255;
  });
  const ValueRef zero = Quantize(graph, sides[1], scale, Number(DType::kU8, 0));
  return {Quantize(graph, x, scale, zero), scale, zero};
}

}  // namespace tunesmith
