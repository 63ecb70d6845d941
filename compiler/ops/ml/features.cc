// What a scikit-learn pipeline does to its features before it predicts.

#include "compiler/ops/domains.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/ml/lists.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

constexpr char kUseNumbers[] = "turn the categories into integers outside the model";

// These operators give float32, whatever they take.
ValueRef ToFloat(Call& call, const ValueRef& x) {
  call.typed_outputs = 0;
  return ops::Convert(call.graph, x, DType::kF32);
}

// One number for all features, or one for each.
template <typename T>
ValueRef ByFeature(Call& call, const ValueRef& x, const std::vector<T>& items,
                   std::string_view what) {
  return ops::BroadcastTo(call.graph, ml::VectorOf(x->dtype, items), x->shape, what);
}

Values Scaler(Call& call) {
  ValueRef x = IsFloat(call.Input(0)->dtype) ? call.Input(0) : ToFloat(call, call.Input(0));
  if (const std::vector<double> offset = ml::Reals(call, "offset"); !offset.empty())
    x = ops::Sub(call.graph, x, ByFeature(call, x, offset, "offset"));
  if (const std::vector<double> scale = ml::Reals(call, "scale"); !scale.empty())
    x = ops::Mul(call.graph, x, ByFeature(call, x, scale, "scale"));
  return {ToFloat(call, x)};
}

// MAX is the largest element, not the largest magnitude. A row whose norm is zero stays as it is.
Values Normalizer(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef x = ToFloat(call, call.Input(0));
  if (RankOf(x) != 1) ExpectRank(x, 2);
  const std::string norm = call.Choice("norm", {"MAX", "L1", "L2"});
  if (norm != "MAX")
    return {ops::Standard(graph, "LpNormalization", {x}, {{"p", int64_t{norm == "L1" ? 1 : 2}}})};
  const ValueRef most = ops::ReduceMax(graph, x, AxesFrom(RankOf(x) - 1, RankOf(x)));
  return {ops::Invoke(graph, "div_unless_zero", {x, most})};
}

Values Binarizer(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef x = call.Input(0);
  const ValueRef real = IsFloat(x->dtype) ? x : ops::Convert(graph, x, DType::kF64);
  const ValueRef threshold = ops::Number(real->dtype, call.Float("threshold", 0));
  return {ops::Convert(graph, ops::Less(graph, threshold, real), x->dtype)};
}

Values Imputer(Call& call) {
  const ValueRef x = call.Input(0);
  const float real = call.Float("replaced_value_float", 0);
  const int64_t integer = call.Int("replaced_value_int64", 0);
  Values inputs = {x};
  if (IsFloat(x->dtype)) {
    inputs.push_back(ops::Number(x->dtype, real));
    inputs.push_back(ByFeature(call, x, call.Required<std::vector<float>>("imputed_value_floats"),
                               "the values"));
  } else {
    inputs.push_back(NewConstant(Tensor::Of(x->dtype, {}, Dims{integer})));
    inputs.push_back(ByFeature(call, x, call.Required<Dims>("imputed_value_int64s"), "the values"));
  }
  return {ops::Invoke(call.graph, "impute", inputs)};
}

Values ArrayFeatureExtractor(Call& call) {
  GraphBuilder& graph = call.graph;
  ExpectRankAtLeast(call.Input(0), 1);
  const ValueRef x =
      RankOf(call.Input(0)) == 1 ? ops::InsertAxis(graph, call.Input(0), 0) : call.Input(0);
  const ValueRef indices =
      ops::Reshape(graph, call.Input(1), {graph.Dimension(Product(call.Input(1)->shape))});
  return {ops::Gather(graph, x, RankOf(x) - 1,
                      ops::RequireUpTo(graph, indices, x->shape.back() - 1, "an index"))};
}

// Each input is cut or filled up to its stated width.
Values FeatureVectorizer(Call& call) {
  GraphBuilder& graph = call.graph;
  const Dims widths = call.Required<Dims>("inputdimensions");
  Values parts = call.AllInputs();
  if (widths.size() != parts.size())
    Refuse("it has {} inputs and {} inputdimensions", parts.size(), widths.size());
  for (size_t index = 0; index < parts.size(); ++index) {
    ValueRef& x = parts[index];
    ExpectRankAtLeast(x, 1);
    const Shape rows =
        RankOf(x) == 1 ? Shape{1, x->shape[0]} : Shape{x->shape[0], Product(Sublist(x->shape, 1))};
    x = ops::Pad(graph, ops::Reshape(graph, ToFloat(call, x), rows),
                 {0, 0, 0, graph.Dimension(widths[index]) - rows[1]}, ops::Number(DType::kF32, 0));
  }
  return {ops::Concat(graph, parts, 1)};
}

Values OneHotEncoder(Call& call) {
  GraphBuilder& graph = call.graph;
  ml::ExpectNoStrings(call, "cats_strings", kUseNumbers);
  const ValueRef x = ops::Convert(graph, call.Input(0), DType::kI64);
  const ValueRef categories = ml::VectorOf(DType::kI64, call.Required<Dims>("cats_int64s"));
  const ValueRef y =
      ToFloat(call, ops::Equal(graph, ops::InsertAxis(graph, x, RankOf(x)), categories));
  if (!call.Flag("zeros", true)) {
    const ValueRef found = ops::ReduceMax(graph, y, AxesFrom(RankOf(x), RankOf(y)));
    ops::RequireAll(graph, ops::Less(graph, ops::Number(y->dtype, 0), found),
                    "its input holds an unknown category");
  }
  return {y};
}

// The keys or the values, in whichever of their attributes the node has.
ValueRef Labels(Call& call, const std::string& stem) {
  ml::ExpectNoStrings(call, stem + "_strings", kUseNumbers);
  if (const auto tensor = call.Find<Tensor>(stem + "_tensor"))
    return NewConstant(tensor->Reshaped({tensor->size()}));
  if (const auto integers = call.Find<Dims>(stem + "_int64s"))
    return ml::VectorOf(DType::kI64, *integers);
  return ml::VectorOf(DType::kF32, call.Required<std::vector<float>>(stem + "_floats"));
}

ValueRef DefaultLabel(Call& call, DType dtype) {
  call.Ignore("default_string");
  const std::vector<float> real = {call.Float("default_float", -0.F)};
  const Dims integer = {call.Int("default_int64", -1)};
  if (const auto tensor = call.Find<Tensor>("default_tensor"))
    return ops::Reshape(call.graph,
                        ops::AsScalar(call.graph, NewConstant(*tensor), "default_tensor"), {1});
  return IsFloat(dtype) ? ml::VectorOf(dtype, real) : ml::VectorOf(dtype, integer);
}

// Of keys that repeat, the last counts.
Values LabelEncoder(Call& call) {
  GraphBuilder& graph = call.graph;
  call.typed_outputs = 0;
  ml::ExpectNoStrings(call, "classes_strings", kUseNumbers);
  const ValueRef x = call.Input(0);
  const ValueRef keys = Labels(call, "keys");
  const ValueRef values =
      ops::Conform(graph, Labels(call, "values"), keys->shape, "the list of values");
  ExpectSameType({x, keys});
  const ValueRef places = ops::Invoke(graph, "find_key", {x, keys});
  return {ops::Gather(graph, ops::Concat(graph, {DefaultLabel(call, values->dtype), values}, 0), 0,
                      places)};
}

Expr DivideUnlessZero(const Expr& a, const Expr& b) { return a / Select(Equal(b, 0), 1, b); }

// Here NaN equals itself.
Expr Matches(const Expr& a, const Expr& b) {
  return IsFloat(a.dtype()) ? Or(Equal(a, b), And(IsNan(a), IsNan(b))) : Equal(a, b);
}

ValueRef DefineImpute(Invocation& op) {
  return op.Elementwise(3, 0,
                        [](const Exprs& e) { return Select(Matches(e[0], e[1]), e[2], e[0]); });
}

// One more than the place of each element among the keys, or 0.
ValueRef DefineFindKey(Invocation& op) {
  Definition node = op.Define(2);
  return node.Finish(Reduce(
      op.Input(0)->shape, Reducer::kMax, op.Input(1, 1)->shape,
      [&](const Exprs& at, const Exprs& key) {
        return Select(Matches(node.input(0)(at), node.input(1)(key)), key[0] + 1, 0);
      },
      [](const Exprs&, const Expr& last) { return Max(last, 0); }));
}

constexpr Primitive kPrimitives[] = {
    {"div_unless_zero", OfTwo<DivideUnlessZero, 1>},
    {"impute", DefineImpute},
    {"find_key", DefineFindKey},
};

constexpr Operator kOperators[] = {
    {"Scaler", Scaler},
    {"Normalizer", Normalizer},
    {"Binarizer", Binarizer},
    {"Imputer", Imputer},
    {"ArrayFeatureExtractor", ArrayFeatureExtractor},
    {"FeatureVectorizer", FeatureVectorizer},
    {"OneHotEncoder", OneHotEncoder, "No strings."},
    {"LabelEncoder", LabelEncoder, "No strings."},
};

}  // namespace

std::span<const Primitive> FeaturePrimitives() { return kPrimitives; }
std::span<const Operator> FeatureOperators() { return kOperators; }

}  // namespace tunesmith
