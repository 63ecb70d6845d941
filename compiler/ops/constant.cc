// Operators that make a tensor from attributes or from shapes alone.

#include <algorithm>

#include "compiler/expr/size.h"
#include "compiler/ops/basic.h"
#include "compiler/ops/formulas.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shape_rules.h"

namespace tunesmith {
namespace {

Tensor ConstantValue(Call& call) {
  if (const auto value = call.Find<int64_t>("value_int"))
    return Tensor::Of<int64_t>(DType::kI64, {}, {*value});
  if (const auto value = call.Find<float>("value_float"))
    return Tensor::Of<float>(DType::kF32, {}, {*value});
  if (const auto list = call.Find<Dims>("value_ints")) {
    return Tensor::Of(DType::kI64, {std::ssize(*list)}, *list);
  }
  if (const auto list = call.Find<std::vector<float>>("value_floats")) {
    return Tensor::Of(DType::kF32, {std::ssize(*list)}, *list);
  }
  if (const auto dense = call.Find<Tensor>("sparse_value")) return *dense;
  const std::optional<Tensor> value = call.Find<Tensor>("value");
  call.RefuseUnreadAttributes();
  return value ? *value : call.Required<Tensor>("value");
}

Values ConstantOfShape(Call& call) {
  const Tensor value = call.Find<Tensor>("value").value_or(Tensor(DType::kF32, {}));
  if (value.size() != 1) Refuse("its value must have one element");
  return {ops::Expand(call.graph, NewConstant(value.Reshaped({})), call.ShapeInput(0))};
}

Values ShapeOf(Call& call) {
  const ValueRef x = call.StoredInput(0);
  const int64_t rank = RankOf(x);
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = position(call.Int("start", 0));
  return {ops::Sizes(call.graph, Sublist(x->shape, start, position(call.Int("end", rank))))};
}

Values Size(Call& call) {
  return {
      ops::Reshape(call.graph, ops::Sizes(call.graph, {Product(call.StoredInput(0)->shape)}), {})};
}

Expr RangeLength(GraphBuilder& graph, const Values& scalars) {
  if (IsFloat(scalars[0]->dtype))
    return graph.Element(ops::Invoke(graph, "range_length", scalars), 0);
  const Expr distance = graph.Element(scalars[1], 0) - graph.Element(scalars[0], 0);
  const Expr step = graph.Element(scalars[2], 0);
  graph.Require(Not(Equal(step, 0)), "its step is zero");
  const Expr sign = Select(Less(step, 0), -1, 1);
  const Expr length = Max(distance * sign, 0);
  const Expr stride = step * sign;
  if (RangeOf(stride).max <= kMaxElements) return (length + (stride - 1)) / stride;
  // The same, in a form that cannot overflow, but that algebra makes less of.
  return Max(length - 1, 0) / stride + Min(length, 1);
}

Values Range(Call& call) {
  call.Ignore("stash_type");  // 16-bit floats are always computed in float32.
  Values scalars;
  for (size_t index = 0; index < 3; ++index)
    scalars.push_back(ops::AsScalar(call.graph, call.Input(index), "an input"));
  ExpectSameType(scalars);
  if (scalars[0]->dtype == DType::kBool) Refuse("it does not take bool");
  const Expr count = call.graph.Dimension(RangeLength(call.graph, scalars));
  return {ops::Invoke(call.graph, "range", {scalars[0], scalars[2]}, {}, {{count}})};
}

Values EyeLike(Call& call) {
  const ValueRef x = call.StoredInput(0);
  ExpectRank(x, 2);
  const DType dtype = OnnxType(call.Int("dtype", OnnxCode(x->dtype)));
  return {ops::Invoke(call.graph, "eye", {}, {{"k", call.Int("k", 0)}, {"to", dtype}}, {x->shape})};
}

ValueRef DefineRangeLength(Invocation& op) {
  return op.Elementwise(
      3, 0, [](const Exprs& x) { return Cast(DType::kI64, Max(Ceil((x[1] - x[0]) / x[2]), 0)); });
}

ValueRef DefineRange(Invocation& op) {
  Definition node = op.Define(2);
  return node.Finish(Map(op.WantedShape(1), [&](const Exprs& at) {
    return node.input(0)({}) + Cast(node.input(0).dtype, at[0]) * node.input(1)({});
  }));
}

ValueRef DefineEye(Invocation& op) {
  const int64_t k = op.Int("k");
  const DType dtype = op.Type("to", DType::kF32);
  return op.Define(0).Finish(Map(
      op.WantedShape(2), [&](const Exprs& at) { return Cast(dtype, Equal(at[1] - at[0], k)); }));
}

ValueRef DefineOnesLike(Invocation& op) {
  const DType dtype = op.Type("to", DType::kBool);
  return op.Elementwise(1, 1, [&](const Exprs&) { return Cast(dtype, 1); });
}

constexpr Primitive kPrimitives[] = {
    {"range_length", DefineRangeLength},
    {"range", DefineRange},
    {"eye", DefineEye},
    {"ones_like", DefineOnesLike},
};

constexpr Operator kOperators[] = {
    {"Constant", [](Call& call) { return Values{NewConstant(ConstantValue(call))}; }},
    {"ConstantOfShape", ConstantOfShape},
    {"Shape", ShapeOf},
    {"Size", Size},
    {"Range", Range},
    {"EyeLike", EyeLike},
};

}  // namespace

std::span<const Primitive> ConstantPrimitives() { return kPrimitives; }
std::span<const Operator> ConstantOperators() { return kOperators; }

}  // namespace tunesmith
