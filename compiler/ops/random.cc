// Operators that draw new noise on every run, as speech and image generators do.

#include <bit>
#include <numbers>

#include "compiler/ops/operators.h"
#include "compiler/ops/routine.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

// Between 0 and 1, and never either.
ValueRef Noise(Call& call, const Shape& shape) {
  const auto seed = std::bit_cast<int32_t>(call.Float("seed", 0));
  return ops::CallRoutine(call.graph, {runtime::Routine::kNoise,
                                       "noise",
                                       {NewValue(DType::kF64, shape)},
                                       {},
                                       {Product(shape), seed}})
      .outputs[0];
}

ValueRef Affine(GraphBuilder& graph, const ValueRef& x, double scale, double offset) {
  return ops::Add(graph, ops::Mul(graph, x, ops::Number(x->dtype, scale)),
                  ops::Number(x->dtype, offset));
}

// Box and Muller's transform.
ValueRef Normal(Call& call, const Shape& shape) {
  GraphBuilder& graph = call.graph;
  const ValueRef radius =
      ops::Elementwise(graph, "normal_radius", "", {Noise(call, shape)}, 0,
                       [](const Exprs& x) { return Sqrt(-2 * Log(Min(x[0], 1))); });
  const ValueRef angle = Affine(graph, Noise(call, shape), 2 * std::numbers::pi, 0);
  const ValueRef standard = ops::Mul(
      graph, radius,
      ops::Convert(graph, ops::Sin(graph, ops::Convert(graph, angle, DType::kF32)), DType::kF64));
  return Affine(graph, standard, call.Float("scale", 1), call.Float("mean", 0));
}

Values RandomNormal(Call& call) {
  return {ops::Convert(call.graph, Normal(call, ToShape(call.Required<Dims>("shape"))),
                       OnnxType(call.Int("dtype", 1)))};
}

Values RandomNormalLike(Call& call) {
  const ValueRef like = call.StoredInput(0);
  return {ops::Convert(call.graph, Normal(call, like->shape),
                       OnnxType(call.Int("dtype", OnnxCode(like->dtype))))};
}

constexpr Operator kOperators[] = {{"RandomNormal", RandomNormal},
                                   {"RandomNormalLike", RandomNormalLike}};

}  // namespace

std::span<const Operator> RandomOperators() { return kOperators; }

}  // namespace tunesmith
