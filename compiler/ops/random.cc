// Operators that draw new noise on every run, as speech and image generators do.

#include <bit>
#include <numbers>

#include "compiler/ops/elementwise.h"
#include "compiler/ops/numbers.h"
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
ValueRef Normal(Call& call, const Shape& shape, DType /*dtype*/) {
  GraphBuilder& graph = call.graph;
  const ValueRef radius = ops::Invoke(graph, "normal_radius", {Noise(call, shape)});
  const ValueRef angle = Affine(graph, Noise(call, shape), 2 * std::numbers::pi, 0);
  const ValueRef sine = ops::Invoke(graph, "sin", {ops::Convert(graph, angle, DType::kF32)});
  const ValueRef standard = ops::Mul(graph, radius, ops::Convert(graph, sine, DType::kF64));
  return Affine(graph, standard, call.Float("scale", 1), call.Float("mean", 0));
}

DType TypeOr(Call& call, DType usual) { return OnnxType(call.Int("dtype", OnnxCode(usual))); }

ValueRef Uniform(Call& call, const Shape& shape, DType dtype) {
  const double low = call.Float("low", 0);
  const double high = call.Float("high", 1);
  const ValueRef noise = Affine(call.graph, Noise(call, shape), high - low, low);
  if (high <= low) return noise;
  // The upper end is never drawn, so nothing may be rounded up to it.
  return ops::Invoke(call.graph, "at_most",
                     {noise, ops::Number(DType::kF64, LargestBelow(high, dtype))});
}

// Draws float64 that are about to become `dtype`.
using Distribution = ValueRef (*)(Call& call, const Shape& shape, DType dtype);

Values Draw(Call& call, Distribution distribution, const Shape& shape, DType dtype) {
  if (!IsFloat(dtype)) Refuse("its result would be {}, and must be a float", Name(dtype));
  return {ops::Convert(call.graph, distribution(call, shape, dtype), dtype)};
}

template <Distribution kDistribution>
Values Random(Call& call) {
  const Dims dims = call.Required<Dims>("shape");
  return Draw(call, kDistribution, ToShape(dims), TypeOr(call, DType::kF32));
}

template <Distribution kDistribution>
Values RandomLike(Call& call) {
  const ValueRef like = call.StoredInput(0);
  return Draw(call, kDistribution, like->shape, TypeOr(call, like->dtype));
}

Values Bernoulli(Call& call) {
  GraphBuilder& graph = call.graph;
  call.typed_outputs = 0;
  const ValueRef chance = ops::Convert(graph, call.FloatInput(0), DType::kF64);
  return {ops::Convert(graph, ops::Less(graph, Noise(call, chance->shape), chance),
                       TypeOr(call, call.StoredInput(0)->dtype))};
}

// A row's probabilities are laid end to end, and a draw counts those that end before it.
Values Multinomial(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef logits = ops::Convert(graph, call.FloatInput(0), DType::kF64);
  ExpectRank(logits, 2);
  const Expr rows = logits->shape[0];
  const Expr classes = logits->shape[1];
  graph.Require(Less(0, classes), "it has no classes to draw from");
  const DType dtype = TypeOr(call, DType::kI32);
  if (dtype != DType::kI32 && dtype != DType::kI64)
    Refuse("its result would be {}, and must be int32 or int64", Name(dtype));
  const Shape shape = {rows, graph.Dimension(call.Int("sample_size", 1))};

  const ValueRef chances = ops::Softmax(graph, logits, {false, true});
  const Exprs sizes = {rows,
                       classes,
                       1,
                       /*exclusive=*/0,
                       /*reverse=*/0,
                       static_cast<int64_t>(runtime::Combination::kSum),
                       ops::ElementCode(chances)};
  const ops::RoutineUse ends = ops::CallRoutine(graph, {runtime::Routine::kCumulate,
                                                        "cumulate",
                                                        {NewValue(DType::kF64, logits->shape)},
                                                        {chances},
                                                        sizes});
  const ValueRef drawn = ops::Invoke(graph, "multinomial", {ends.outputs[0], Noise(call, shape)});
  return {ops::Convert(graph, drawn, dtype)};
}

Expr NormalRadius(const Expr& noise) { return Sqrt(-2 * Log(Min(noise, 1))); }

ValueRef DefineMultinomial(Invocation& op) {
  const Expr classes = op.Input(0, 2)->shape[1];
  Definition node = op.Define(2);
  const Access end = node.input(0);
  return node.Finish(Reduce(op.Input(1, 2)->shape, Reducer::kSum, {classes},
                            [&](const Exprs& at, const Exprs& within) {
                              const Expr point = node.input(1)(at) * end({at[0], classes - 1});
                              return Cast(DType::kI64, Less(end({at[0], within[0]}), point));
                            }));
}

constexpr Primitive kPrimitives[] = {
    {"normal_radius", Abrupt<NormalRadius>},
    {"multinomial", DefineMultinomial},
};

constexpr Operator kOperators[] = {
    {"RandomNormal", Random<Normal>},   {"RandomNormalLike", RandomLike<Normal>},
    {"RandomUniform", Random<Uniform>}, {"RandomUniformLike", RandomLike<Uniform>},
    {"Bernoulli", Bernoulli},           {"Multinomial", Multinomial},
};

}  // namespace

std::span<const Primitive> RandomPrimitives() { return kPrimitives; }
std::span<const Operator> RandomOperators() { return kOperators; }

}  // namespace tunesmith
