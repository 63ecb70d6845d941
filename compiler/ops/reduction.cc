// Reductions over whole axes.

#include "compiler/ops/along_axes.h"
#include "compiler/ops/basic.h"
#include "compiler/ops/operators.h"

namespace tunesmith {
namespace {

// Adds any earlier stages to `op`, and returns the last.
using Body = std::function<Stage(Definition& op, const Access& x, const AxisSet& axes)>;

Values ReduceAxes(Call& call, std::string name, const AxisSet& axes, bool keep, const Body& body) {
  const ValueRef x = call.Input(0);
  Definition op(call.graph, std::move(name), "axes=" + ToString(axes), {x});
  const ValueRef y = op.Finish(body(op, op.input(0), axes));
  return {keep ? y : ops::Reshape(call.graph, y, Without(axes, y->shape))};
}

Values Reduction(Call& call, std::string name, const Body& body, int64_t axes_input_since = 18) {
  const int rank = RankOf(call.Input(0));
  const Dims listed = call.Integers("axes", axes_input_since, 1).value_or(Dims());
  const bool all = !call.Flag("noop_with_empty_axes") && listed.empty();
  return ReduceAxes(call, std::move(name), all ? AxesFrom(0, rank) : ToAxisSet(listed, rank),
                    call.Flag("keepdims", true), body);
}

Values GlobalPool(Call& call, std::string name, const Body& body) {
  ExpectRankAtLeast(call.FloatInput(0), 2);
  return ReduceAxes(call, std::move(name), AxesFrom(2, RankOf(call.Input(0))), true, body);
}

template <Reducer kReducer>
Stage Plain(Definition&, const Access& x, const AxisSet& axes) {
  return ReduceAlong(x.shape, axes, kReducer, x);
}

Stage Mean(Definition&, const Access& x, const AxisSet& axes) {
  // The sum of small integers may not fit their type, though their mean does.
  const DType wide = IsFloat(x.dtype) || x.dtype == DType::kU64 ? x.dtype : DType::kI64;
  Stage stage = MeanAlong(x.shape, axes, [&](const Exprs& at) { return Cast(wide, x(at)); });
  stage.value = Cast(x.dtype, stage.value);
  return stage;
}

Stage L1(Definition&, const Access& x, const AxisSet& axes) {
  return ReduceAlong(x.shape, axes, Reducer::kSum, [&](const Exprs& at) { return Abs(x(at)); });
}

Stage SumSquare(Definition&, const Access& x, const AxisSet& axes) {
  return ReduceAlong(x.shape, axes, Reducer::kSum, [&](const Exprs& at) { return Square(x(at)); });
}

Stage L2(Definition& op, const Access& x, const AxisSet& axes) {
  Stage stage = SumSquare(op, x, axes);
  stage.value =
      Cast(x.dtype, Sqrt(IsFloat(x.dtype) ? stage.total : Cast(DType::kF64, stage.total)));
  return stage;
}

Values Arg(Call& call, std::string name, Reducer reducer) {
  const int rank = RankOf(call.Input(0));
  const int axis = NormalizeAxis(call.Int("axis", 0), rank);
  const bool last = call.Flag("select_last_index");
  if (IsInteger(call.Input(0)->shape[axis], 0)) Refuse("its axis is empty");
  const Body body = [&](Definition& op, const Access& x, const AxisSet& axes) {
    const Access best = op.Temporary(ReduceAlong(x.shape, axes, reducer, x));
    const Reducer pick = last ? Reducer::kMax : Reducer::kMin;
    return ReduceAlong(x.shape, axes, pick, [&](const Exprs& at) {
      const Expr element = x(at);
      return Select(Or(Equal(element, best.Broadcast(at)), IsNan(element)), at[axis],
                    Identity(pick, {}));
    });
  };
  return ReduceAxes(call, last ? name + "_last" : name, ToAxisSet({axis}, rank),
                    call.Flag("keepdims", true), body);
}

constexpr Operator kOperators[] = {
    {"ReduceSum", [](Call& c) { return Reduction(c, "reduce_sum", Plain<Reducer::kSum>, 13); }},
    {"ReduceProd",
     [](Call& c) { return Reduction(c, "reduce_product", Plain<Reducer::kProduct>); }},
    {"ReduceMax", [](Call& c) { return Reduction(c, "reduce_max", Plain<Reducer::kMax>); }},
    {"ReduceMin", [](Call& c) { return Reduction(c, "reduce_min", Plain<Reducer::kMin>); }},
    {"ReduceMean", [](Call& c) { return Reduction(c, "reduce_mean", Mean); }},
    {"ReduceL1", [](Call& c) { return Reduction(c, "reduce_l1", L1); }},
    {"ReduceL2", [](Call& c) { return Reduction(c, "reduce_l2", L2); }},
    {"ReduceSumSquare", [](Call& c) { return Reduction(c, "reduce_sum_square", SumSquare); }},
    {"GlobalAveragePool", [](Call& c) { return GlobalPool(c, "reduce_mean", Mean); }},
    {"GlobalMaxPool", [](Call& c) { return GlobalPool(c, "reduce_max", Plain<Reducer::kMax>); }},
    {"ArgMax", [](Call& c) { return Arg(c, "arg_max", Reducer::kMax); }},
    {"ArgMin", [](Call& c) { return Arg(c, "arg_min", Reducer::kMin); }},
};

}  // namespace

std::span<const Operator> ReductionOperators() { return kOperators; }

}  // namespace tunesmith
