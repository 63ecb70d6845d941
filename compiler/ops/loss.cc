// Losses, which models that score text or labels compute at inference too.

#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

ValueRef NegativeLogLikelihood(Call& call, const ValueRef& logarithms) {
  GraphBuilder& graph = call.graph;
  const DType dtype = logarithms->dtype;
  const Expr classes = logarithms->shape[1];
  const Shape shape = Spliced(logarithms->shape, 1, 1, {});
  ExpectIntegers(call.Input(1), "the target");
  ValueRef target =
      ops::Convert(graph, ops::Conform(graph, call.Input(1), shape, "the target"), DType::kI64);
  ValueRef ignored = ops::Number(DType::kBool, 0);
  if (const std::optional<int64_t> index = call.Find<int64_t>("ignore_index"))
    ignored = ops::Equal(graph, target, ops::Sizes(graph, {*index}));
  const auto unless_ignored = [&](const ValueRef& x) {
    return ops::Where(graph, ignored, ops::Number(x->dtype, 0), x);
  };
  target = ops::RequireUpTo(graph, unless_ignored(target), classes - 1, "the target");

  const ValueRef weights =
      call.OptionalInput(2)
          ? ops::Gather(graph, ops::Conform(graph, call.Input(2), {classes}, "the weights"), 0,
                        target)
          : ops::Expand(graph, ops::Number(dtype, 1), shape);
  const ValueRef chosen = ops::Reshape(
      graph, ops::GatherElements(graph, logarithms, 1, ops::InsertAxis(graph, target, 1)), shape);
  ValueRef losses =
      unless_ignored(ops::Mul(graph, ops::Mul(graph, chosen, weights), ops::Number(dtype, -1)));
  const std::string reduction = call.Choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const auto total = [&](const ValueRef& x) {
    return ops::Reshape(graph, ops::ReduceSum(graph, x, AxesFrom(0, RankOf(x))), {});
  };
  const ValueRef sum = total(losses);
  return reduction == "sum" ? sum : ops::Div(graph, sum, total(unless_ignored(weights)));
}

ValueRef Scores(Call& call) {
  ExpectRankAtLeast(call.FloatInput(0), 2);
  return call.Input(0);
}

Values SoftmaxCrossEntropy(Call& call) {
  const ValueRef scores = Scores(call);
  const ValueRef logarithms =
      ops::Softmax(call.graph, scores, ToAxisSet({1}, RankOf(scores)), true);
  return {NegativeLogLikelihood(call, logarithms), logarithms};
}

constexpr Operator kOperators[] = {
    {"NegativeLogLikelihoodLoss",
     [](Call& c) { return Values{NegativeLogLikelihood(c, Scores(c))}; }},
    {"SoftmaxCrossEntropyLoss", SoftmaxCrossEntropy},
};

}  // namespace

std::span<const Operator> LossOperators() { return kOperators; }

}  // namespace tunesmith
