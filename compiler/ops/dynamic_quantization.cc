// Quantising with a scale and a zero point that each run finds.

#include "compiler/ops/along_axes.h"
#include "compiler/ops/quantization.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

// The greatest or the least element. Each row's comes first, so that threads share the rows as they
// did when they made them.
ValueRef Extreme(GraphBuilder& graph, ValueRef x, Reducer reducer) {
  for (const int first : {std::max(RankOf(x) - 1, 0), 0}) {
    const AxisSet axes = AxesFrom(first, RankOf(x));
    Definition op(graph, reducer == Reducer::kMax ? "reduce_max" : "reduce_min",
                  {{"axes", Listed(axes)}}, {x});
    x = op.Finish(ReduceAlong(x->shape, axes, reducer, op.input(0)));
    if (IsInteger(Product(x->shape), 1)) break;
  }
  return ops::Reshape(graph, x, {});
}

}  // namespace

ops::Quantized ops::QuantizeDynamically(GraphBuilder& graph, const ValueRef& x) {
  const Values ends = {Extreme(graph, x, Reducer::kMax), Extreme(graph, x, Reducer::kMin)};
  const ValueRef scale = Elementwise(graph, "byte_step", {}, ends, 0, [](const Exprs& e) {
    const Expr span = Max(e[0], 0) - Min(e[1], 0);
    return Select(tunesmith::Equal(span, 0), 1, span) / 255;
  });
  const ValueRef below = Mul(graph, ends[1], Number(scale->dtype, -1));
  const ValueRef zero = Quantize(graph, below, scale, Number(DType::kU8, 0));
  return {Quantize(graph, x, scale, zero), scale, zero};
}

}  // namespace tunesmith
