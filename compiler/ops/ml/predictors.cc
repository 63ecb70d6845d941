// Linear models and ensembles of trees, as classifiers and as regressors.

#include <algorithm>

#include "compiler/graph/refusals.h"
#include "compiler/ops/domains.h"
#include "compiler/ops/ml/forest.h"
#include "compiler/ops/ml/lists.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

ValueRef ClassLabels(Call& call, const std::string& name) {
  ml::ExpectNoStrings(
      call, "classlabels_strings",
      "fit the classifier on integer labels, and give skl2onnx options={\"zipmap\": False}");
  const Dims labels = call.Required<Dims>(name);
  if (labels.empty()) Refuse("it has no classes");
  return ml::VectorOf(DType::kI64, labels);
}

// Adds an attribute, unless it is empty, to each row.
ValueRef Offset(Call& call, const ValueRef& scores, const std::string& name) {
  const std::vector<double> offsets = ml::Reals(call, name);
  if (offsets.empty()) return scores;
  return ops::Add(
      call.graph, scores,
      ops::Conform(call.graph, ml::VectorOf(scores->dtype, offsets), {scores->shape[1]}, name));
}

// ONNX Runtime does not transform a lone column, though the specification would.
ValueRef Transformed(Call& call, ValueRef scores) {
  const std::string name = call.Choice("post_transform", {"NONE", "LOGISTIC", "SOFTMAX"});
  if (name != "NONE") {
    if (IsInteger(scores->shape[1], 1))
      RefuseUnsupported("post_transform {} of one column is not supported", name);
    scores = ops::Standard(call.graph, name == "SOFTMAX" ? "Softmax" : "Sigmoid", {scores});
  }
  return ops::Convert(call.graph, scores, DType::kF32);
}

Values Classify(Call& call, const ValueRef& labels, const ValueRef& scores) {
  const ValueRef best = ops::Standard(call.graph, "ArgMax", {scores},
                                      {{"axis", int64_t{1}}, {"keepdims", int64_t{0}}});
  return {ops::Gather(call.graph, labels, 0, best), Transformed(call, scores)};
}

ValueRef LinearScores(Call& call, int64_t columns) {
  const ValueRef x = ml::Items(call);
  const std::vector<double> coefficients = ml::Reals(call, "coefficients");
  const Dims dims = {columns, Fixed(x->shape[1])};
  if (std::ssize(coefficients) != CheckedElementCount(dims)) {
    RefuseUnsupported("it has {} coefficients, and needs a row of {} for each of {} scores",
                      coefficients.size(), dims[1], columns);
  }
  const ValueRef weights = NewConstant(Tensor::Of(x->dtype, dims, coefficients));
  return Offset(call, ops::MatMul(call.graph, x, weights, true), "intercepts");
}

Values LinearClassifier(Call& call) {
  call.Ignore("multi_class");  // It tells how the model was fitted.
  const ValueRef labels = ClassLabels(call, "classlabels_ints");
  return Classify(call, labels, LinearScores(call, Fixed(labels->shape[0])));
}

Values LinearRegressor(Call& call) {
  return {Transformed(call, LinearScores(call, call.Int("targets", 1)))};
}

// For two classes, the leaves may score only the second. Without negative weights that is its
// probability, and otherwise a margin.
ValueRef BothClasses(Call& call, const ValueRef& x) {
  GraphBuilder& graph = call.graph;
  const ValueRef second = Offset(call, ml::WalkForest(call, x, "class_", 1).sums, "base_values");
  const bool is_margin =
      std::ranges::any_of(ml::Reals(call, "class_weights"), [](double w) { return w < 0; });
  if (!is_margin) call.Choice("post_transform", {"NONE"});
  return ops::Concat(
      graph, {ops::Sub(graph, ops::Number(x->dtype, is_margin ? 0 : 1), second), second}, 1);
}

Values TreeEnsembleClassifier(Call& call) {
  const ValueRef x = ml::Items(call);
  const ValueRef labels = ClassLabels(call, "classlabels_int64s");
  const int64_t classes = Fixed(labels->shape[0]);
  const Dims scored = call.Required<Dims>("class_ids");
  if (classes == 2 && std::ranges::count(scored, 0) == std::ssize(scored))
    return Classify(call, labels, BothClasses(call, x));
  return Classify(call, labels,
                  Offset(call, ml::WalkForest(call, x, "class_", classes).sums, "base_values"));
}

Values TreeEnsembleRegressor(Call& call) {
  const ValueRef x = ml::Items(call);
  auto [scores, trees] = ml::WalkForest(call, x, "target_", call.Required<int64_t>("n_targets"));
  if (call.Choice("aggregate_function", {"SUM", "AVERAGE"}) == "AVERAGE")
    scores = ops::Div(call.graph, scores, ops::Number(x->dtype, static_cast<double>(trees)));
  return {Transformed(call, Offset(call, scores, "base_values"))};
}

constexpr Operator kOperators[] = {
    {"LinearClassifier", LinearClassifier,
     "Integer labels, with coefficients for each. No PROBIT or SOFTMAX_ZERO."},
    {"LinearRegressor", LinearRegressor,
     "No PROBIT or SOFTMAX_ZERO, and no transform of one target."},
    {"TreeEnsembleClassifier", TreeEnsembleClassifier,
     "Integer labels. No PROBIT or SOFTMAX_ZERO."},
    {"TreeEnsembleRegressor", TreeEnsembleRegressor,
     "No MIN, MAX, PROBIT or SOFTMAX_ZERO, and no transform of one target."},
};

}  // namespace

std::span<const Operator> PredictorOperators() { return kOperators; }

}  // namespace tunesmith
