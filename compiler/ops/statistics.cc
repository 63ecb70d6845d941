// The operations of normalisations and softmax, which gather statistics along axes and apply them.

#include "compiler/ops/along_axes.h"
#include "compiler/ops/primitive.h"

namespace tunesmith {
namespace {

enum class Statistic : uint8_t { kNormalized, kMean, kInverseDeviation, kVariance };

// Everything is measured from the first element, and the variance is taken around the mean. Both
// keep a large common offset from drowning the differences.
template <Statistic kWanted>
ValueRef DefineStandardize(Invocation& op) {
  const AxisSet axes = op.Axes(RankOf(op.FloatInput(0)));
  const float epsilon = op.Float("epsilon");
  op.graph.Require(Less(0, Product(Within(axes, op.Input(0)->shape))),
                   "it normalises an empty axis");
  Definition node = op.Define(1);
  const Access x = node.input(0);
  const auto origin = [&](const Exprs& at) { return x(Replace(axes, at, Exprs(at.size(), 0))); };
  const Access mean =
      node.Temporary(MeanAlong(x.shape, axes, [&](const Exprs& at) { return x(at) - origin(at); }));
  if (kWanted == Statistic::kMean) {
    return node.Finish(Map(mean.shape, [&](const Exprs& at) { return origin(at) + mean(at); }));
  }
  const auto centred = [&](const Exprs& at) { return x(at) - origin(at) - mean.Broadcast(at); };
  Stage spread = MeanAlong(x.shape, axes, [&](const Exprs& at) { return Square(centred(at)); });
  if (kWanted == Statistic::kVariance) return node.Finish(spread);
  spread.value = 1 / Sqrt(spread.value + epsilon);
  if (kWanted == Statistic::kInverseDeviation) return node.Finish(spread);
  const Access inverse = node.Temporary(spread);
  return node.Finish(
      Map(x.shape, [&](const Exprs& at) { return centred(at) * inverse.Broadcast(at); }));
}

ValueRef DefineRmsNormalize(Invocation& op) {
  const AxisSet axes = op.Axes(RankOf(op.FloatInput(0)));
  const float epsilon = op.Float("epsilon");
  Definition node = op.Define(1);
  const Access x = node.input(0);
  Stage spread = MeanAlong(x.shape, axes, [&](const Exprs& at) { return Square(x(at)); });
  spread.value = 1 / Sqrt(spread.value + epsilon);
  const Access inverse = node.Temporary(spread);
  return node.Finish(Map(x.shape, [&](const Exprs& at) { return x(at) * inverse.Broadcast(at); }));
}

template <int kPower>
ValueRef DefineLpNormalize(Invocation& op) {
  const AxisSet axes = op.Axes(RankOf(op.FloatInput(0)));
  Definition node = op.Define(1);
  const Access x = node.input(0);
  const Access inverse = node.Temporary(ReduceAlong(
      x.shape, axes, Reducer::kSum, [&](const Exprs& at) { return Pow(Abs(x(at)), kPower); },
      [&](const Exprs&, const Expr& sum) {
        return Select(Equal(sum, 0), 0, 1 / (kPower == 1 ? sum : Sqrt(sum)));
      }));
  return node.Finish(Map(x.shape, [&](const Exprs& at) { return x(at) * inverse.Broadcast(at); }));
}

template <bool kLogarithm>
ValueRef DefineSoftmax(Invocation& op) {
  const AxisSet axes = op.Axes(RankOf(op.FloatInput(0)));
  Definition node = op.Define(1);
  const Access x = node.input(0);
  const Access peak = node.Temporary(ReduceAlong(x.shape, axes, Reducer::kMax, x));
  const auto shifted = [&](const Exprs& at) { return x(at) - peak.Broadcast(at); };
  const auto power = [&](const Exprs& at) { return Exp(shifted(at)); };
  if (kLogarithm) {
    const Access norm =
        node.Temporary(ReduceAlong(x.shape, axes, Reducer::kSum, power,
                                   [](const Exprs&, const Expr& sum) { return Log(sum); }));
    return node.Finish(
        Map(x.shape, [&](const Exprs& at) { return shifted(at) - norm.Broadcast(at); }));
  }
  const Access powers = node.Temporary(Map(x.shape, power));
  const Access norm = node.Temporary(ReduceAlong(
      x.shape, axes, Reducer::kSum, powers, [](const Exprs&, const Expr& sum) { return 1 / sum; }));
  return node.Finish(
      Map(x.shape, [&](const Exprs& at) { return powers(at) * norm.Broadcast(at); }));
}

ValueRef DefineLrn(Invocation& op) {
  ExpectRankAtLeast(op.FloatInput(0), 2);
  const int64_t size = op.Int("size");
  if (size < 1 || size > INT32_MAX) Refuse("its size is {}", size);
  const float alpha = op.Float("alpha");
  const float beta = op.Float("beta");
  const float bias = op.Float("bias");
  Definition node = op.Define(1);
  const Access x = node.input(0);
  const auto square = [&](Exprs at, const Exprs& within) {
    at[1] = at[1] + within[0] - (size - 1) / 2;
    return Square(x.Padded(at, 0));
  };
  return node.Finish(
      Reduce(x.shape, Reducer::kSum, {size}, square, [&](const Exprs& at, const Expr& sum) {
        return x(at) / Pow(sum * (alpha / static_cast<double>(size)) + bias, beta);
      }));
}

ValueRef DefineInverseRoot(Invocation& op) {
  const float epsilon = op.Float("epsilon");
  return op.Elementwise(1, 0, [&](const Exprs& x) { return 1 / Sqrt(x[0] + epsilon); });
}

ValueRef DefineRunningAverage(Invocation& op) {
  const float momentum = op.Float("momentum");
  return op.Elementwise(2, 2,
                        [&](const Exprs& e) { return e[0] * momentum + e[1] * (1 - momentum); });
}

// Takes the elements, their mean and their inverse deviation.
ValueRef DefineMeanVarianceNormalize(Invocation& op) {
  const float epsilon = op.Float("epsilon");
  return op.Elementwise(3, 0, [&](const Exprs& e) { return (e[0] - e[1]) / (1 / e[2] + epsilon); });
}

constexpr Primitive kPrimitives[] = {
    {"standardize", DefineStandardize<Statistic::kNormalized>},
    {"standard_mean", DefineStandardize<Statistic::kMean>},
    {"inverse_deviation", DefineStandardize<Statistic::kInverseDeviation>},
    {"variance", DefineStandardize<Statistic::kVariance>},
    {"rms_normalize", DefineRmsNormalize},
    {"l1_normalize", DefineLpNormalize<1>},
    {"l2_normalize", DefineLpNormalize<2>},
    {"softmax", DefineSoftmax<false>},
    {"log_softmax", DefineSoftmax<true>},
    {"lrn", DefineLrn},
    {"inverse_root", DefineInverseRoot},
    {"running_average", DefineRunningAverage},
    {"mean_variance_normalize", DefineMeanVarianceNormalize},
};

}  // namespace

std::span<const Primitive> StatisticPrimitives() { return kPrimitives; }

}  // namespace tunesmith
