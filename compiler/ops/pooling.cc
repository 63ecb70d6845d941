// Pooling over a sliding window. Global pools are reductions.

#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"
#include "compiler/ops/window.h"

namespace tunesmith {
namespace {

struct Pool {
  Pool(Call& call, const ValueRef& input) : x(input), sizes(Sublist(input->shape, 2)) {
    ExpectRankAtLeast(x, 3);
    window = ReadWindow(call, call.Required<Dims>("kernel_shape"), sizes.size());
    shape = Concatenate(
        {Sublist(x->shape, 0, 2), SlideOver(call.graph, window, sizes, call.Flag("ceil_mode"))});
  }

  // Only the size of the result says whether a last window may overhang.
  explicit Pool(Invocation& op) : x(op.Input(0)), sizes(Sublist(x->shape, 2)) {
    ExpectRankAtLeast(x, 3);
    window = ReadWindow(op, op.Ints("kernel"), sizes.size());
    for (const bool round_up : {true, false}) {
      shape = Concatenate({Sublist(x->shape, 0, 2), SlideOver(op.graph, window, sizes, round_up)});
      if (Same(shape, op.wanted.shape)) break;
    }
  }

  Definition Define(GraphBuilder& graph, std::string name, const OpAttributes& more,
                    const Values& inputs) const {
    Definition op(graph, std::move(name),
                  OpAttributes{{"kernel", window.kernel}} + window.Attributes() + more, inputs);
    op.compute().layout = Layout::kChannelsLast;
    return op;
  }

  Exprs Source(const Exprs& at, const Exprs& tap) const {
    return Concatenate({Sublist(at, 0, 2), window.Source(Sublist(at, 2), tap)});
  }

  // The taps of the window at `position` whose coordinate on `axis` is in [begin, end).
  Expr TapsBetween(size_t axis, const Expr& position, const Expr& begin, const Expr& end) const {
    const Expr first = position * window.strides[axis] - window.pads_before[axis];
    const Expr reached = window.Covered(axis, shape[2 + axis]) - window.pads_before[axis];
    if (IsInteger(And(LessEqual(begin, -window.pads_before[axis]), LessEqual(reached, end)), 1))
      return window.kernel[axis];
    const auto taps_below = [&](const Expr& limit) {
      const int64_t dilation = window.dilations[axis];
      return Min((Max(limit - first, 0) + (dilation - 1)) / dilation, window.kernel[axis]);
    };
    return taps_below(end) - taps_below(begin);
  }

  ValueRef x;
  Shape sizes;  // Of the input's spatial axes.
  Window window;
  Shape shape;
};

ValueRef Averages(GraphBuilder& graph, const Pool& pool, bool count_pads) {
  Definition op = pool.Define(graph, "average_pool", {Flag("count_pads", count_pads)}, {pool.x});
  const auto term = [&](const Exprs& at, const Exprs& tap) {
    return op.input(0).Padded(pool.Source(at, tap), 0);
  };
  const auto finish = [&](const Exprs& at, const Expr& total) {
    Expr count = 1;
    for (size_t axis = 0; axis < pool.sizes.size(); ++axis) {
      count = count *
              pool.TapsBetween(axis, at[2 + axis], count_pads ? -pool.window.pads_before[axis] : 0,
                               pool.sizes[axis] + (count_pads ? pool.window.pads_after[axis] : 0));
    }
    return total / Cast(total.dtype(), count);
  };
  return op.Finish(Reduce(pool.shape, Reducer::kSum, ToShape(pool.window.kernel), term, finish));
}

ValueRef Norms(GraphBuilder& graph, const Pool& pool, const ops::LpNorm& norm) {
  Definition op = pool.Define(graph, "lp_pool", {{"p", norm.p}}, {pool.x});
  return op.Finish(Reduce(
      pool.shape, Reducer::kSum, ToShape(pool.window.kernel),
      [&](const Exprs& at, const Exprs& tap) {
        return norm.Term(op.input(0).Padded(pool.Source(at, tap), 0));
      },
      norm));
}

// The position in the whole input of the first element of each window that equals its maximum.
ValueRef PositionsOf(GraphBuilder& graph, const Pool& pool, const ValueRef& maxima,
                     bool column_major) {
  const Shape& shape = pool.x->shape;
  Definition op = pool.Define(graph, "max_pool_positions", {Flag("column_major", column_major)},
                              {pool.x, maxima});
  const auto term = [&](const Exprs& at, const Exprs& tap) {
    const Exprs source = pool.Source(at, tap);
    const Expr element = op.input(0).Padded(source, 0);
    Expr found = Or(Equal(element, op.input(1)(at)), IsNan(element));
    for (size_t axis = 2; axis < shape.size(); ++axis)
      found = And(found, And(LessEqual(0, source[axis]), Less(source[axis], shape[axis])));
    return Select(found, Ravel(source, shape), Identity(Reducer::kMin, {}));
  };
  const auto finish = [&](const Exprs&, const Expr& position) {
    if (!column_major) return position;
    Exprs indices = Unravel(position, shape);
    Shape turned = shape;
    for (Exprs* list : {&indices, &turned}) std::reverse(list->begin() + 2, list->end());
    return Ravel(indices, turned);
  };
  return op.Finish(Reduce(pool.shape, Reducer::kMin, ToShape(pool.window.kernel), term, finish));
}

ValueRef Maxima(GraphBuilder& graph, const Pool& pool) {
  Definition op = pool.Define(graph, "max_pool", {}, {pool.x});
  return op.Finish(Reduce(pool.shape, Reducer::kMax, ToShape(pool.window.kernel),
                          [&](const Exprs& at, const Exprs& tap) {
                            return op.input(0).Padded(pool.Source(at, tap),
                                                      Identity(Reducer::kMax, {pool.x->dtype}));
                          }));
}

Values AveragePool(Call& call) {
  const Pool pool(call, call.FloatInput(0));
  return {Averages(call.graph, pool, call.Flag("count_include_pad"))};
}

Values LpPool(Call& call) {
  const Pool pool(call, call.FloatInput(0));
  return {Norms(call.graph, pool, ops::LpNorm(call.Int("p", 2)))};
}

Values MaxPool(Call& call) {
  const Pool pool(call, call.Input(0));
  const bool column_major = call.Flag("storage_order");
  const ValueRef y = Maxima(call.graph, pool);
  return {y, call.Wants(1) ? PositionsOf(call.graph, pool, y, column_major) : nullptr};
}

constexpr Primitive kPrimitives[] = {
    {"max_pool", [](Invocation& op) { return Maxima(op.graph, Pool(op)); }},
    {"max_pool_positions",
     [](Invocation& op) {
       return PositionsOf(op.graph, Pool(op), op.Input(1), op.Flag("column_major"));
     }},
    {"average_pool",
     [](Invocation& op) { return Averages(op.graph, Pool(op), op.Flag("count_pads")); }},
    {"lp_pool", [](Invocation& op) { return Norms(op.graph, Pool(op), ops::LpNorm(op.Int("p"))); }},
};

constexpr Operator kOperators[] = {
    {"MaxPool", MaxPool}, {"AveragePool", AveragePool}, {"LpPool", LpPool}};

}  // namespace

std::span<const Primitive> PoolingPrimitives() { return kPrimitives; }
std::span<const Operator> PoolingOperators() { return kOperators; }

}  // namespace tunesmith
