// Quantising with a scale and a zero point that each run finds.

#include "compiler/ops/quantization.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

// The greatest or the least element. Each row's comes first, so that threads share the rows as they
// did when they made them.
ValueRef Extreme(GraphBuilder& graph, ValueRef x, std::string_view reduction) {
  for (const int first : {std::max(RankOf(x) - 1, 0), 0}) {
    x = ops::Invoke(graph, reduction, {x}, {{"axes", Listed(AxesFrom(first, RankOf(x)))}});
    if (IsInteger(Product(x->shape), 1)) break;
  }
  return ops::Reshape(graph, x, {});
}

}  // namespace

ops::Quantized ops::QuantizeDynamically(GraphBuilder& graph, const ValueRef& x) {
  const Values ends = {Extreme(graph, x, "reduce_max"), Extreme(graph, x, "reduce_min")};
  const ValueRef scale = Invoke(graph, "byte_step", ends);
  const ValueRef below = Mul(graph, ends[1], Number(scale->dtype, -1));
  const ValueRef zero = Quantize(graph, below, scale, Number(DType::kU8, 0));
  return {Quantize(graph, x, scale, zero), scale, zero};
}

}  // namespace tunesmith
