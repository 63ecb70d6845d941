// Operators that make a tensor from attributes or from shapes alone.

#include <algorithm>
#include <cmath>

#include "compiler/ops/basic.h"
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
  const std::optional<Tensor> value = call.Find<Tensor>("value");
  call.RefuseUnreadAttributes();
  return value ? *value : call.Required<Tensor>("value");
}

Values ConstantOfShape(Call& call) {
  const Tensor value = call.Find<Tensor>("value").value_or(Tensor(DType::kF32, {}));
  if (value.size() != 1) Refuse("its value must have one element");
  return {ops::Expand(call.graph, NewConstant(value.Reshaped({})), ToShape(call.IntegerInput(0)))};
}

// A vector of sizes of `x`.
ValueRef Sizes(GraphBuilder& graph, const ValueRef& x, const Exprs& sizes) {
  if (const std::optional<Dims> dims = AsDims(sizes)) {
    return NewConstant(Tensor::Of(DType::kI64, {std::ssize(*dims)}, *dims));
  }
  // It reads nothing of `x`, but must come after whatever finds its size.
  Definition op(graph, "sizes", "of=" + ToString(sizes), {x});
  return op.Finish(Map({sizes.size()}, [&](const Exprs& at) {
    Expr size = sizes[0];
    for (size_t i = 1; i < sizes.size(); ++i) size = Select(Equal(at[0], i), sizes[i], size);
    return size;
  }));
}

Values ShapeOf(Call& call) {
  const ValueRef x = call.Input(0);
  const int64_t rank = RankOf(x);
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = position(call.Int("start", 0));
  return {Sizes(call.graph, x, Sublist(x->shape, start, position(call.Int("end", rank))))};
}

Values Size(Call& call) {
  const ValueRef x = call.Input(0);
  return {ops::Reshape(call.graph, Sizes(call.graph, x, {Product(x->shape)}), {})};
}

Values Range(Call& call) {
  call.Ignore("stash_type");  // It concerns only 16-bit floats.
  Values scalars;
  std::vector<long double> numbers;  // These hold any int64 exactly.
  for (size_t index = 0; index < 3; ++index) {
    if (call.ConstantInput(index).size() != 1) Refuse("its inputs must be scalars");
    scalars.push_back(ops::Reshape(call.graph, call.Input(index), {}));
    numbers.push_back(call.ConstantInput(index).ToVector<long double>()[0]);
  }
  ExpectSameType(scalars);
  const DType dtype = scalars[0]->dtype;
  long double steps = (numbers[1] - numbers[0]) / numbers[2];
  if (dtype == DType::kF32) steps = static_cast<float>(steps);
  if (dtype == DType::kF64) steps = static_cast<double>(steps);
  if (!std::isfinite(steps) || steps > kMaxElements) Refuse("the range is endless or too long");

  Definition op(call.graph, "range", "", {scalars[0], scalars[2]});
  const auto count = static_cast<int64_t>(std::max(std::ceil(steps), 0.0L));
  return {op.Finish(Map({count}, [&](const Exprs& at) {
    return op.input(0)({}) + Cast(dtype, at[0]) * op.input(1)({});
  }))};
}

constexpr Operator kOperators[] = {
    {"Constant", [](Call& call) { return Values{NewConstant(ConstantValue(call))}; }},
    {"ConstantOfShape", ConstantOfShape},
    {"Shape", ShapeOf},
    {"Size", Size},
    {"Range", Range},
};

}  // namespace

std::span<const Operator> ConstantOperators() { return kOperators; }

}  // namespace tunesmith
