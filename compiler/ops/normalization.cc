// Normalisations and softmax.

#include "compiler/ops/along_axes.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

ValueRef InverseRoot(GraphBuilder& graph, const ValueRef& variance, float epsilon) {
  return ops::Elementwise(graph, "inverse_root", fmt::format("epsilon={}", epsilon), {variance}, 0,
                          [&](const Exprs& x) { return 1 / Sqrt(x[0] + epsilon); });
}

Values BatchNormalization(Call& call) {
  for (const char* name : {"momentum", "is_test"}) call.Ignore(name);
  if (call.Flag("training_mode") || call.Wants(1))
    Refuse("it is in training mode; export the model for inference");
  const ValueRef x = call.FloatInput(0);
  ExpectRankAtLeast(x, 2);
  const bool per_element = !call.Flag("spatial", true) && RankOf(call.Input(1)) > 1;
  GraphBuilder& graph = call.graph;
  const auto parameter = [&](size_t index, std::string_view what) {
    const ValueRef value = ops::Convert(graph, call.FloatInput(index), x->dtype);
    if (!per_element) return ops::PerChannel(graph, value, x, what);
    return ops::Conform(graph, value, Sublist(x->shape, 1), what);
  };
  const ValueRef inverse =
      InverseRoot(graph, parameter(4, "the variance"), call.Float("epsilon", 1e-5F));
  const ValueRef scale = ops::Mul(graph, parameter(1, "the scale"), inverse);
  const ValueRef centred = ops::Sub(graph, x, parameter(3, "the mean"));
  const ValueRef scaled = ops::Mul(graph, centred, scale);
  return {ops::Add(graph, scaled, parameter(2, "the bias"))};
}

enum class Statistic : uint8_t { kNormalized, kMean, kInverseDeviation };

// Everything is measured from the first element, and the variance is taken around the mean. Both
// keep a large common offset from drowning the differences.
ValueRef Standardize(GraphBuilder& graph, const ValueRef& input, const AxisSet& axes, float epsilon,
                     Statistic wanted = Statistic::kNormalized) {
  constexpr const char* kNames[] = {"standardize", "standard_mean", "inverse_deviation"};

  graph.Require(Less(0, Product(Within(axes, input->shape))), "it normalises an empty axis");
  Definition op(graph, kNames[static_cast<int>(wanted)],
                fmt::format("axes={} epsilon={}", ToString(axes), epsilon), {input});
  const Access x = op.input(0);
  const auto origin = [&](const Exprs& at) { return x(Replace(axes, at, Exprs(at.size(), 0))); };
  const Access mean =
      op.Temporary(MeanAlong(x.shape, axes, [&](const Exprs& at) { return x(at) - origin(at); }));
  if (wanted == Statistic::kMean) {
    return op.Finish(Map(mean.shape, [&](const Exprs& at) { return origin(at) + mean(at); }));
  }
  const auto centred = [&](const Exprs& at) { return x(at) - origin(at) - mean.Broadcast(at); };
  Stage spread = MeanAlong(x.shape, axes, [&](const Exprs& at) { return Square(centred(at)); });
  spread.value = 1 / Sqrt(spread.value + epsilon);
  if (wanted == Statistic::kInverseDeviation) return op.Finish(spread);
  const Access inverse = op.Temporary(spread);
  return op.Finish(
      Map(x.shape, [&](const Exprs& at) { return centred(at) * inverse.Broadcast(at); }));
}

ValueRef ScaleChannels(Call& call, const ValueRef& x) {
  GraphBuilder& graph = call.graph;
  const ValueRef scaled = ops::Mul(graph, x, ops::PerChannel(graph, call.Input(1), x, "the scale"));
  return ops::Add(graph, scaled, ops::PerChannel(graph, call.Input(2), x, "the bias"));
}

Values InstanceNormalization(Call& call) {
  const ValueRef x = call.FloatInput(0);
  ExpectRankAtLeast(x, 3);
  return {ScaleChannels(
      call, Standardize(call.graph, x, AxesFrom(2, RankOf(x)), call.Float("epsilon", 1e-5F)))};
}

Values GroupNormalization(Call& call) {
  call.Ignore("stash_type");
  const ValueRef x = call.FloatInput(0);
  ExpectRankAtLeast(x, 2);
  const int64_t groups = call.Required<int64_t>("num_groups");
  if (groups < 1 || Fixed(x->shape[1]) % groups != 0) {
    Refuse("the channels of {} do not divide into {} groups", ToString(x->shape), groups);
  }
  const Shape grouped =
      Concatenate({{x->shape[0], groups, x->shape[1] / groups}, Sublist(x->shape, 2)});
  const ValueRef y = Standardize(call.graph, ops::Reshape(call.graph, x, grouped),
                                 AxesFrom(2, RankOf(x) + 1), call.Float("epsilon", 1e-5F));
  // The scale and the bias went by group before opset 21.
  if (call.opset < 21) return {ops::Reshape(call.graph, ScaleChannels(call, y), x->shape)};
  return {ScaleChannels(call, ops::Reshape(call.graph, y, x->shape))};
}

// Input `index`, to go with each element of `x`.
ValueRef Parameter(Call& call, size_t index, const ValueRef& x, std::string_view what) {
  return ops::BroadcastTo(call.graph, call.Input(index), x->shape, what);
}

AxisSet TrailingAxes(Call& call, const ValueRef& x) {
  return AxesFrom(NormalizeAxis(call.Int("axis", -1), RankOf(x)), RankOf(x));
}

Values LayerNormalization(Call& call) {
  GraphBuilder& graph = call.graph;
  call.typed_outputs = 1;
  const ValueRef x = call.FloatInput(0);
  const AxisSet axes = TrailingAxes(call, x);
  const float epsilon = call.Float("epsilon", 1e-5F);
  const int64_t stash_type = call.Int("stash_type", 1);
  const ValueRef scale = Parameter(call, 1, x, "the scale");
  Values outputs = {ops::Mul(graph, Standardize(graph, x, axes, epsilon), scale), nullptr, nullptr};
  if (call.OptionalInput(2))
    outputs[0] = ops::Add(graph, outputs[0], Parameter(call, 2, x, "the bias"));
  for (const Statistic statistic : {Statistic::kMean, Statistic::kInverseDeviation}) {
    const auto index = static_cast<size_t>(statistic);
    if (call.Wants(index))
      outputs[index] = ops::Convert(graph, Standardize(graph, x, axes, epsilon, statistic),
                                    OnnxType(stash_type));
  }
  return outputs;
}

Values RmsNormalization(Call& call) {
  call.Ignore("stash_type");
  call.typed_like = 1;
  const AxisSet axes = TrailingAxes(call, call.FloatInput(0));
  const float epsilon = call.Float("epsilon", 1e-5F);
  const ValueRef scale = Parameter(call, 1, call.Input(0), "the scale");
  Definition op(call.graph, "rms_normalize",
                fmt::format("axes={} epsilon={}", ToString(axes), epsilon), {call.Input(0)});
  const Access x = op.input(0);
  Stage spread = MeanAlong(x.shape, axes, [&](const Exprs& at) { return Square(x(at)); });
  spread.value = 1 / Sqrt(spread.value + epsilon);
  const Access inverse = op.Temporary(spread);
  const ValueRef y =
      op.Finish(Map(x.shape, [&](const Exprs& at) { return x(at) * inverse.Broadcast(at); }));
  return {ops::Mul(call.graph, ops::Convert(call.graph, y, scale->dtype), scale)};
}

// Its epsilon goes with the deviation, not the variance.
Values MeanVarianceNormalization(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef x = call.FloatInput(0);
  const AxisSet axes = ToAxisSet(call.Find<Dims>("axes").value_or(Dims{0, 2, 3}), RankOf(x));
  const float epsilon = call.Float("epsilon", 1e-9F);
  const Values inputs = {x, Standardize(graph, x, axes, 0, Statistic::kMean),
                         Standardize(graph, x, axes, 0, Statistic::kInverseDeviation)};
  return {ops::Elementwise(graph, "mean_variance_normalize", fmt::format("epsilon={}", epsilon),
                           inputs, 0,
                           [&](const Exprs& e) { return (e[0] - e[1]) / (1 / e[2] + epsilon); })};
}

Values LpNormalization(Call& call) {
  const int64_t p = call.Int("p", 2);
  if (p != 1 && p != 2) Refuse("p is {}, and must be 1 or 2", p);
  const AxisSet axes = ToAxisSet({call.Int("axis", -1)}, RankOf(call.FloatInput(0)));
  Definition op(call.graph, fmt::format("l{}_normalize", p), "axes=" + ToString(axes),
                {call.Input(0)});
  const Access x = op.input(0);
  const Access inverse = op.Temporary(ReduceAlong(
      x.shape, axes, Reducer::kSum, [&](const Exprs& at) { return Pow(Abs(x(at)), p); },
      [&](const Exprs&, const Expr& sum) {
        return Select(Equal(sum, 0), 0, 1 / (p == 1 ? sum : Sqrt(sum)));
      }));
  return {op.Finish(Map(x.shape, [&](const Exprs& at) { return x(at) * inverse.Broadcast(at); }))};
}

Values LocalResponseNormalization(Call& call) {
  ExpectRankAtLeast(call.FloatInput(0), 2);
  const int64_t size = call.Required<int64_t>("size");
  if (size < 1 || size > INT32_MAX) Refuse("its size is {}", size);
  const float alpha = call.Float("alpha", 1e-4F);
  const float beta = call.Float("beta", 0.75F);
  const float bias = call.Float("bias", 1);
  Definition op(call.graph, "lrn",
                fmt::format("size={} alpha={} beta={} bias={}", size, alpha, beta, bias),
                {call.Input(0)});
  const Access x = op.input(0);
  const auto square = [&](Exprs at, const Exprs& within) {
    at[1] = at[1] + within[0] - (size - 1) / 2;
    return Square(x.Padded(at, 0));
  };
  return {op.Finish(
      Reduce(x.shape, Reducer::kSum, {size}, square, [&](const Exprs& at, const Expr& sum) {
        return x(at) / Pow(sum * (alpha / static_cast<double>(size)) + bias, beta);
      }))};
}

Values Softmax(Call& call, bool logarithm) {
  return {ops::Softmax(call.graph, call.FloatInput(0), ops::SoftmaxAxes(call), logarithm)};
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", BatchNormalization, "Not in training mode."},
    {"RMSNormalization", RmsNormalization},
    {"MeanVarianceNormalization", MeanVarianceNormalization},
    {"LpNormalization", LpNormalization},
    {"InstanceNormalization", InstanceNormalization},
    {"GroupNormalization", GroupNormalization},
    {"LayerNormalization", LayerNormalization},
    {"LRN", LocalResponseNormalization},
    {"Softmax", [](Call& call) { return Softmax(call, false); }},
    {"LogSoftmax", [](Call& call) { return Softmax(call, true); }},
};

}  // namespace

// Before opset 13, all the axes from `axis` on were taken as one.
AxisSet ops::SoftmaxAxes(Call& call) {
  const int rank = RankOf(call.FloatInput(0));
  const bool flattens = call.opset < 13;
  const int axis = NormalizeAxis(call.Int("axis", flattens && rank > 1 ? 1 : -1), rank);
  return flattens ? AxesFrom(axis, rank) : ToAxisSet({axis}, rank);
}

ValueRef ops::Softmax(GraphBuilder& graph, const ValueRef& input, const AxisSet& axes,
                      bool logarithm) {
  Definition op(graph, logarithm ? "log_softmax" : "softmax", "axes=" + ToString(axes), {input});
  const Access x = op.input(0);
  const Access peak = op.Temporary(ReduceAlong(x.shape, axes, Reducer::kMax, x));
  const auto shifted = [&](const Exprs& at) { return x(at) - peak.Broadcast(at); };
  const auto power = [&](const Exprs& at) { return Exp(shifted(at)); };
  if (logarithm) {
    const Access norm =
        op.Temporary(ReduceAlong(x.shape, axes, Reducer::kSum, power,
                                 [](const Exprs&, const Expr& sum) { return Log(sum); }));
    return op.Finish(
        Map(x.shape, [&](const Exprs& at) { return shifted(at) - norm.Broadcast(at); }));
  }
  const Access powers = op.Temporary(Map(x.shape, power));
  const Access norm = op.Temporary(ReduceAlong(
      x.shape, axes, Reducer::kSum, powers, [](const Exprs&, const Expr& sum) { return 1 / sum; }));
  return op.Finish(Map(x.shape, [&](const Exprs& at) { return powers(at) * norm.Broadcast(at); }));
}

std::span<const Operator> NormalizationOperators() { return kOperators; }

}  // namespace tunesmith
