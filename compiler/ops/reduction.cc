// Reductions over whole axes.

#include <algorithm>
#include <cmath>

#include "compiler/ops/along_axes.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/routine.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

ValueRef Keeping(GraphBuilder& graph, std::string_view name, const ValueRef& x, const AxisSet& axes,
                 const OpAttributes& more = {}) {
  return ops::Invoke(graph, name, {x}, OpAttributes{{"axes", Listed(axes)}} + more);
}

Values ReduceAxes(Call& call, std::string_view name, const AxisSet& axes) {
  const ValueRef y = Keeping(call.graph, name, call.Input(0), axes);
  return {call.Flag("keepdims", true) ? y : ops::Reshape(call.graph, y, Without(axes, y->shape))};
}

Values Reduction(Call& call, std::string_view name, int64_t axes_input_since = 18) {
  const int rank = RankOf(call.Input(0));
  const Dims listed = call.Integers("axes", axes_input_since, 1).value_or(Dims());
  if (call.Input(0)->dtype == DType::kBool && name != "reduce_max" && name != "reduce_min")
    Refuse("it does not take bool");
  const bool all = !call.Flag("noop_with_empty_axes") && listed.empty();
  return ReduceAxes(call, name, all ? AxesFrom(0, rank) : ToAxisSet(listed, rank));
}

Values GlobalPool(Call& call, std::string_view name, const OpAttributes& more = {}) {
  const ValueRef x = call.FloatInput(0);
  ExpectRankAtLeast(x, 2);
  return {Keeping(call.graph, name, x, AxesFrom(2, RankOf(x)), more)};
}

Values GlobalLpPool(Call& call) {
  const int64_t p = call.Int("p", 2);
  return GlobalPool(call, p == 1 ? "reduce_l1" : (p == 2 ? "reduce_l2" : "reduce_lp"), {{"p", p}});
}

// `kBody` adds any earlier stages to the node, and returns the last.
template <Stage (*kBody)(Definition& node, const Access& x, const AxisSet& axes)>
ValueRef Along(Invocation& op) {
  const AxisSet axes = op.Axes(RankOf(op.Input(0)));
  Definition node = op.Define(1);
  return node.Finish(kBody(node, node.input(0), axes));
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
Stage LogSumExp(Definition& node, const Access& x, const AxisSet& axes) {
  const auto element = [&](const Exprs& at) { return Real(x(at)); };
  const Access peak = node.Temporary(ReduceAlong(
      x.shape, axes, Reducer::kMax, element,
      [](const Exprs&, const Expr& most) { return Select(Less(Abs(most), HUGE_VAL), most, 0); }));
  return ReduceAlong(
      x.shape, axes, Reducer::kSum,
      [&](const Exprs& at) { return Exp(element(at) - peak.Broadcast(at)); },
      [&](const Exprs& at, const Expr& sum) { return Cast(x.dtype, Log(sum) + peak(at)); });
}

ValueRef DefineLp(Invocation& op) {
  const AxisSet axes = op.Axes(RankOf(op.FloatInput(0)));
  const ops::LpNorm norm(op.Int("p"));
  Definition node = op.Define(1);
  const Access x = node.input(0);
  return node.Finish(ReduceAlong(
      x.shape, axes, Reducer::kSum, [&](const Exprs& at) { return norm.Term(x(at)); }, norm));
}

// The position of the first or the last extreme along the one axis.
template <Reducer kReducer, bool kLast>
Stage Position(Definition& node, const Access& x, const AxisSet& axes) {
  if (Listed(axes).size() != 1) Refuse("it needs one axis");
  const Access best = node.Temporary(ReduceAlong(x.shape, axes, kReducer, x));
  const Reducer pick = kLast ? Reducer::kMax : Reducer::kMin;
  return ReduceAlong(x.shape, axes, pick, [&](const Exprs& at) {
    const Expr element = x(at);
    return Select(Or(Equal(element, best.Broadcast(at)), IsNan(element)), Within(axes, at)[0],
                  Identity(pick, {}));
  });
}

constexpr Primitive kPrimitives[] = {
    {"reduce_sum", Along<Plain<Reducer::kSum>>},
    {"reduce_product", Along<Plain<Reducer::kProduct>>},
    {"reduce_max", Along<Plain<Reducer::kMax>>},
    {"reduce_min", Along<Plain<Reducer::kMin>>},
    {"reduce_mean", Along<Mean>},
    {"reduce_l1", Along<L1>},
    {"reduce_l2", Along<L2>},
    {"reduce_lp", DefineLp},
    {"reduce_sum_square", Along<SumSquare>},
    {"reduce_log_sum", Along<LogSum>},
    {"reduce_log_sum_exp", Along<LogSumExp>},
    {"arg_max", Along<Position<Reducer::kMax, false>>},
    {"arg_max_last", Along<Position<Reducer::kMax, true>>},
    {"arg_min", Along<Position<Reducer::kMin, false>>},
    {"arg_min_last", Along<Position<Reducer::kMin, true>>},
};

Values Arg(Call& call, const std::string& name) {
  const int rank = RankOf(call.Input(0));
  const int axis = NormalizeAxis(call.Int("axis", 0), rank);
  call.graph.Require(Less(0, call.Input(0)->shape[axis]), "its axis is empty");
  return ReduceAxes(call, call.Flag("select_last_index") ? name + "_last" : name,
                    ToAxisSet({axis}, rank));
}

Values Hardmax(Call& call) {
  GraphBuilder& graph = call.graph;
  ValueRef x = call.FloatInput(0);
  const Shape shape = x->shape;
  const AxisSet axes = ops::SoftmaxAxes(call);
  const auto axis = static_cast<int>(std::ranges::find(axes, true) - axes.begin());
  const Exprs along = Within(axes, shape);
  x = ops::Reshape(graph, x, Spliced(shape, axis, along.size(), {Product(along)}));
  const ValueRef first = Keeping(graph, "arg_max", x, ToAxisSet({axis}, RankOf(x)));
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
    {"ReduceSum", [](Call& c) { return Reduction(c, "reduce_sum", 13); }},
    {"ReduceProd", [](Call& c) { return Reduction(c, "reduce_product"); }},
    {"ReduceMax", [](Call& c) { return Reduction(c, "reduce_max"); }},
    {"ReduceMin", [](Call& c) { return Reduction(c, "reduce_min"); }},
    {"ReduceMean", [](Call& c) { return Reduction(c, "reduce_mean"); }},
    {"ReduceL1", [](Call& c) { return Reduction(c, "reduce_l1"); }},
    {"ReduceL2", [](Call& c) { return Reduction(c, "reduce_l2"); }},
    {"ReduceSumSquare", [](Call& c) { return Reduction(c, "reduce_sum_square"); }},
    {"ReduceLogSum", [](Call& c) { return Reduction(c, "reduce_log_sum"); }},
    {"ReduceLogSumExp", [](Call& c) { return Reduction(c, "reduce_log_sum_exp"); }},
    {"CumSum", [](Call& c) { return Cumulate(c, runtime::Combination::kSum); }, "`axis` is fixed."},
    {"CumProd", [](Call& c) { return Cumulate(c, runtime::Combination::kProduct); },
     "`axis` is fixed."},
    {"Hardmax", Hardmax},
    {"GlobalLpPool", GlobalLpPool},
    {"GlobalAveragePool", [](Call& c) { return GlobalPool(c, "reduce_mean"); }},
    {"GlobalMaxPool", [](Call& c) { return GlobalPool(c, "reduce_max"); }},
    {"ArgMax", [](Call& c) { return Arg(c, "arg_max"); }},
    {"ArgMin", [](Call& c) { return Arg(c, "arg_min"); }},
};

}  // namespace

ValueRef ops::ReduceSum(GraphBuilder& graph, const ValueRef& x, const AxisSet& axes) {
  return Keeping(graph, "reduce_sum", x, axes);
}

ValueRef ops::ReduceMax(GraphBuilder& graph, const ValueRef& x, const AxisSet& axes) {
  return Keeping(graph, "reduce_max", x, axes);
}

std::span<const Primitive> ReductionPrimitives() { return kPrimitives; }
std::span<const Operator> ReductionOperators() { return kOperators; }

}  // namespace tunesmith
