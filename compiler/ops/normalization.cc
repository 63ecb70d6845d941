// Normalisations and softmax.

#include <algorithm>

#include "compiler/graph/facts.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/numbers.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

// Or else one of the statistics that it goes by.
ValueRef Standardize(GraphBuilder& graph, const ValueRef& x, const AxisSet& axes, float epsilon,
                     std::string_view wanted = "standardize") {
  return ops::Invoke(graph, wanted, {x}, {{"axes", Listed(axes)}, {"epsilon", epsilon}});
}

// Whether the product of two constants is as exact as they are, and so can stand for both.
bool CanMerge(const ValueRef& a, const ValueRef& b) {
  const std::optional<Tensor>& first = AsStored(a)->constant;
  return first && b->constant &&
         std::ranges::equal(first->ToVector<double>(), b->constant->ToVector<double>(),
                            [&](double x, double y) { return ProductFits(x, y, b->dtype); });
}

class BatchNormalization {
 public:
  explicit BatchNormalization(Call& call)
      : call_(call),
        graph_(call.graph),
        x_(call.FloatInput(0)),
        epsilon_(call.Float("epsilon", 1e-5F)),
        momentum_(call.Float("momentum", 0.9F)),
        per_element_(!call.Flag("spatial", true) && RankOf(call.Input(1)) > 1) {
    ExpectRankAtLeast(x_, 1);
    if (RankOf(x_) == 1) x_ = ops::InsertAxis(graph_, x_, 1);  // It has one channel.
  }

  Values Build() {
    // Before opset 14, the outputs that a node names gave its mode.
    const bool tests = call_.Flag("is_test");
    const bool trains =
        call_.Flag("training_mode") || (call_.opset < 14 && call_.named_outputs > 1 && !tests);
    call_.typed_outputs = 1;
    Values outputs = trains ? Train() : Values{Infer()};
    outputs[0] = ops::Reshape(graph_, ops::Add(graph_, outputs[0], Parameter(2, "the bias")),
                              call_.Input(0)->shape);
    return outputs;
  }

 private:
  ValueRef Parameter(size_t index, std::string_view what) {
    const ValueRef value = ops::Convert(graph_, call_.FloatInput(index), x_->dtype);
    if (!per_element_) return ops::PerChannel(graph_, value, x_, what);
    return ops::Conform(graph_, value, Sublist(x_->shape, 1), what);
  }

  ValueRef Infer() {
    const ValueRef inverse = ops::Invoke(graph_, "inverse_root", {Parameter(4, "the variance")},
                                         {{"epsilon", epsilon_}});
    const ValueRef scale = Parameter(1, "the scale");
    const ValueRef centred = ops::Sub(graph_, x_, Parameter(3, "the mean"));
    return CanMerge(scale, inverse) ? ops::Mul(graph_, centred, ops::Mul(graph_, scale, inverse))
                                    : ops::Mul(graph_, ops::Mul(graph_, centred, inverse), scale);
  }

  // The batch's own statistics normalise it, and move the running ones towards themselves.
  Values Train() {
    AxisSet axes(RankOf(x_), !per_element_);
    axes[0] = true;
    axes[1] = false;
    const auto of_batch = [&](std::string_view statistic, size_t index, std::string_view what) {
      Parameter(index, what);  // Checks its shape.
      return ops::Reshape(graph_, Standardize(graph_, x_, axes, 0, statistic),
                          call_.Input(index)->shape);
    };
    const auto stored_like = [&](size_t index, const ValueRef& value) {
      return ops::Convert(graph_, value, call_.StoredInput(index)->dtype);
    };
    const auto running = [&](size_t index, const ValueRef& fresh) {
      const Values both = {ops::Convert(graph_, call_.Input(index), x_->dtype), fresh};
      return stored_like(index,
                         ops::Invoke(graph_, "running_average", both, {{"momentum", momentum_}}));
    };
    const ValueRef mean = of_batch("standard_mean", 3, "the mean");
    const ValueRef variance = of_batch("variance", 4, "the variance");
    const ValueRef normal = Standardize(graph_, x_, axes, epsilon_);
    return {ops::Mul(graph_, normal, Parameter(1, "the scale")), running(3, mean),
            running(4, variance), stored_like(3, mean)};
  }

  Call& call_;
  GraphBuilder& graph_;
  ValueRef x_;
  float epsilon_;
  float momentum_;
  bool per_element_;
};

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
  call.graph.Require(And(Bool(groups >= 1), Equal(x->shape[1] % groups, 0)),
                     "the channels of {} do not divide into {} groups", {x->shape, groups});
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
  for (const size_t index : {1, 2}) {
    const char* statistic = index == 1 ? "standard_mean" : "inverse_deviation";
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
  const ValueRef y = ops::RmsNormalize(call.graph, call.Input(0), axes, epsilon);
  return {ops::Mul(call.graph, ops::Convert(call.graph, y, scale->dtype), scale)};
}

// Its epsilon goes with the deviation, not the variance.
Values MeanVarianceNormalization(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef x = call.FloatInput(0);
  const Dims listed = call.Find<Dims>("axes").value_or(Dims{0, 2, 3});
  // None means all, as it does for the ReduceMean that defines this operator.
  const AxisSet axes = listed.empty() ? AxesFrom(0, RankOf(x)) : ToAxisSet(listed, RankOf(x));
  const float epsilon = call.Float("epsilon", 1e-9F);
  const Values inputs = {x, Standardize(graph, x, axes, 0, "standard_mean"),
                         Standardize(graph, x, axes, 0, "inverse_deviation")};
  return {ops::Invoke(graph, "mean_variance_normalize", inputs, {{"epsilon", epsilon}})};
}

Values LpNormalization(Call& call) {
  const int64_t p = call.Int("p", 2);
  if (p != 1 && p != 2) Refuse("p is {}, and must be 1 or 2", p);
  const AxisSet axes = ToAxisSet({call.Int("axis", -1)}, RankOf(call.FloatInput(0)));
  return OnFloats(call, p == 1 ? "l1_normalize" : "l2_normalize", {{"axes", Listed(axes)}});
}

Values LocalResponseNormalization(Call& call) {
  return OnFloats(call, "lrn",
                  {{"size", call.Required<int64_t>("size")},
                   {"alpha", call.Float("alpha", 1e-4F)},
                   {"beta", call.Float("beta", 0.75F)},
                   {"bias", call.Float("bias", 1)}});
}

Values Softmax(Call& call, bool logarithm) {
  return {ops::Softmax(call.graph, call.FloatInput(0), ops::SoftmaxAxes(call), logarithm)};
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", [](Call& call) { return BatchNormalization(call).Build(); },
     "No `saved_var` (before opset 14)."},
    {"RMSNormalization", RmsNormalization},
    {"SimplifiedLayerNormalization", RmsNormalization, "No `inv_std_var`."},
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

ValueRef ops::Standardized(GraphBuilder& graph, const ValueRef& x, const AxisSet& axes,
                           float epsilon) {
  return Standardize(graph, x, axes, epsilon);
}

ValueRef ops::RmsNormalize(GraphBuilder& graph, const ValueRef& x, const AxisSet& axes,
                           float epsilon) {
  return Invoke(graph, "rms_normalize", {x}, {{"axes", Listed(axes)}, {"epsilon", epsilon}});
}

ValueRef ops::Softmax(GraphBuilder& graph, const ValueRef& x, const AxisSet& axes, bool logarithm) {
  return Invoke(graph, logarithm ? "log_softmax" : "softmax", {x}, {{"axes", Listed(axes)}});
}

std::span<const Operator> NormalizationOperators() { return kOperators; }

}  // namespace tunesmith
