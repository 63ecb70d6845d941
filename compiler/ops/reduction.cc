// Reductions over whole axes.

#include <algorithm>
#include <cmath>

#include "compiler/ops/along_axes.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/routine.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

// Adds any earlier stages to `op`, and returns the last.
using Body = std::function<Stage(Definition& op, const Access& x, const AxisSet& axes)>;

ValueRef Keeping(GraphBuilder& graph, std::string name, const ValueRef& x, const AxisSet& axes,
                 const Body& body) {
  Definition op(graph, std::move(name), {{"axes", Listed(axes)}}, {x});
  return op.Finish(body(op, op.input(0), axes));
}

Values ReduceAxes(Call& call, std::string name, const AxisSet& axes, bool keep, const Body& body) {
  const ValueRef y = Keeping(call.graph, std::move(name), call.Input(0), axes, body);
  return {keep ? y : ops::Reshape(call.graph, y, Without(axes, y->shape))};
}

Values Reduction(Call& call, std::string name, const Body& body, int64_t axes_input_since = 18) {
  const int rank = RankOf(call.Input(0));
  const Dims listed = call.Integers("axes", axes_input_since, 1).value_or(Dims());
  if (call.Input(0)->dtype == DType::kBool && name != "reduce_max" && name != "reduce_min")
    Refuse("it does not take bool");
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

// A sum of integers may not fit their type, though its root or its logarithm does.
Expr Real(const Expr& x) { return IsFloat(x.dtype()) ? x : Cast(DType::kF64, x); }

Stage L2(Definition&, const Access& x, const AxisSet& axes) {
  return ReduceAlong(
      x.shape, axes, Reducer::kSum, [&](const Exprs& at) { return Square(Real(x(at))); },
      [&](const Exprs&, const Expr& sum) { return Cast(x.dtype, Sqrt(sum)); });
}

Stage LogSum(Definition&, const Access& x, const AxisSet& axes) {
  return ReduceAlong(
      x.shape, axes, Reducer::kSum, [&](const Exprs& at) { return Real(x(at)); },
      [&](const Exprs&, const Expr& sum) { return Cast(x.dtype, Log(sum)); });
}

// Measured from the largest element, unless that is infinite.
Stage LogSumExp(Definition& op, const Access& x, const AxisSet& axes) {
  const auto element = [&](const Exprs& at) { return Real(x(at)); };
  const Access peak = op.Temporary(ReduceAlong(
      x.shape, axes, Reducer::kMax, element,
      [](const Exprs&, const Expr& most) { return Select(Less(Abs(most), HUGE_VAL), most, 0); }));
  return ReduceAlong(
      x.shape, axes, Reducer::kSum,
      [&](const Exprs& at) { return Exp(element(at) - peak.Broadcast(at)); },
      [&](const Exprs& at, const Expr& sum) { return Cast(x.dtype, Log(sum) + peak(at)); });
}

Values GlobalLpPool(Call& call) {
  const ops::LpNorm norm(call);
  return GlobalPool(call, fmt::format("reduce_l{}", norm.p),
                    [&](Definition&, const Access& x, const AxisSet& axes) {
                      return ReduceAlong(
                          x.shape, axes, Reducer::kSum,
                          [&](const Exprs& at) { return norm.Term(x(at)); }, norm);
                    });
}

// The position of the extreme along `axis`.
Body Finding(Reducer reducer, int axis, bool last) {
  return [=](Definition& op, const Access& x, const AxisSet& axes) {
    const Access best = op.Temporary(ReduceAlong(x.shape, axes, reducer, x));
    const Reducer pick = last ? Reducer::kMax : Reducer::kMin;
    return ReduceAlong(x.shape, axes, pick, [&](const Exprs& at) {
      const Expr element = x(at);
      return Select(Or(Equal(element, best.Broadcast(at)), IsNan(element)), at[axis],
                    Identity(pick, {}));
    });
  };
}

Values Arg(Call& call, std::string name, Reducer reducer) {
  const int rank = RankOf(call.Input(0));
  const int axis = NormalizeAxis(call.Int("axis", 0), rank);
  const bool last = call.Flag("select_last_index");
  call.graph.Require(Less(0, call.Input(0)->shape[axis]), "its axis is empty");
  return ReduceAxes(call, last ? name + "_last" : name, ToAxisSet({axis}, rank),
                    call.Flag("keepdims", true), Finding(reducer, axis, last));
}

Values Hardmax(Call& call) {
  GraphBuilder& graph = call.graph;
  ValueRef x = call.FloatInput(0);
  const Shape shape = x->shape;
  const AxisSet axes = ops::SoftmaxAxes(call);
  const auto axis = static_cast<int>(std::ranges::find(axes, true) - axes.begin());
  const Exprs along = Within(axes, shape);
  x = ops::Reshape(graph, x, Spliced(shape, axis, along.size(), {Product(along)}));
  const ValueRef first = Keeping(graph, "arg_max", x, ToAxisSet({axis}, RankOf(x)),
                                 Finding(Reducer::kMax, axis, false));
  const ValueRef positions = ops::Reshape(graph, ops::Positions(graph, x->shape[axis]),
                                          With(Shape(RankOf(x), 1), axis, x->shape[axis]));
  return {ops::Reshape(graph, ops::Convert(graph, ops::Equal(graph, first, positions), x->dtype),
                       shape)};
}

Values Cumulate(Call& call, runtime::Combination combination) {
  const ValueRef x = ops::ForRoutine(call.graph, call.Input(0));
  const Dims listed = call.IntegerInput(1);
  if (listed.size() != 1) Refuse("its axis must be one number");
  const int axis = NormalizeAxis(listed[0], RankOf(x));
  const Exprs sizes = {Product(Sublist(x->shape, 0, axis)),
                       x->shape[axis],
                       Product(Sublist(x->shape, axis + 1)),
                       call.Flag("exclusive"),
                       call.Flag("reverse"),
                       static_cast<int64_t>(combination),
                       ops::ElementCode(x)};
  const ops::RoutineUse use = ops::CallRoutine(
      call.graph,
      {runtime::Routine::kCumulate, "cumulate", {NewValue(x->dtype, x->shape)}, {x}, sizes});
  return {ops::Convert(call.graph, use.outputs[0], call.Input(0)->dtype)};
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
    {"ReduceLogSum", [](Call& c) { return Reduction(c, "reduce_log_sum", LogSum); }},
    {"ReduceLogSumExp", [](Call& c) { return Reduction(c, "reduce_log_sum_exp", LogSumExp); }},
    {"CumSum", [](Call& c) { return Cumulate(c, runtime::Combination::kSum); }, "`axis` is fixed."},
    {"CumProd", [](Call& c) { return Cumulate(c, runtime::Combination::kProduct); },
     "`axis` is fixed."},
    {"Hardmax", Hardmax},
    {"GlobalLpPool", GlobalLpPool},
    {"GlobalAveragePool", [](Call& c) { return GlobalPool(c, "reduce_mean", Mean); }},
    {"GlobalMaxPool", [](Call& c) { return GlobalPool(c, "reduce_max", Plain<Reducer::kMax>); }},
    {"ArgMax", [](Call& c) { return Arg(c, "arg_max", Reducer::kMax); }},
    {"ArgMin", [](Call& c) { return Arg(c, "arg_min", Reducer::kMin); }},
};

}  // namespace

ValueRef ops::ReduceSum(GraphBuilder& graph, const ValueRef& x, const AxisSet& axes) {
  return Keeping(graph, "reduce_sum", x, axes, Plain<Reducer::kSum>);
}

ValueRef ops::ReduceMax(GraphBuilder& graph, const ValueRef& x, const AxisSet& axes) {
  return Keeping(graph, "reduce_max", x, axes, Plain<Reducer::kMax>);
}

std::span<const Operator> ReductionOperators() { return kOperators; }

}  // namespace tunesmith
