#include "compiler/forms/contraction.h"

#include <algorithm>

#include "compiler/expr/patterns.h"
#include "compiler/expr/size.h"
#include "compiler/forms/parts.h"

namespace tunesmith {
namespace {

bool ReadsEvenly(const Expr& read, const Axes& axes) {
  return std::ranges::all_of(IndicesOf(read),
                             [&](const Expr& index) { return RisesEvenly(index, axes); });
}

// A pixel of a few channels fills no vector. So the bounds on a copy's pixels are restated for the
// elements of a whole line, which lets the two axes merge.
Nest GuardingElements(Nest copy) {
  constexpr int64_t kFewChannels = 16;
  const Expr load = Unwidened(copy.value);
  if (copy.spatial.size() < 2 || load.op() != Op::kLoad || !IsGuarded(load)) return copy;
  const Axis& pixel = copy.spatial.rbegin()[1];
  const Axis& channel = copy.spatial.back();
  if (AsInteger(channel.extent).value_or(kFewChannels) >= kFewChannels ||
      DependsOn(load.arg(1), channel.variable))
    return copy;
  Expr guard = Bool(true);
  for (Expr bound : Conjuncts(load.arg(1))) {
    const auto scaled = [&](int side) { return bound.arg(side) * channel.extent; };
    if (DependsOn(bound, pixel.variable) && bound.op() == Op::kLess) {
      bound = Less(scaled(0) + channel.variable, scaled(1));
    } else if (DependsOn(bound, pixel.variable) && bound.op() == Op::kLessEqual) {
      bound = LessEqual(scaled(0), scaled(1) + channel.variable);
    }
    guard = And(guard, bound);
  }
  Nest restated = copy;
  restated.value = Cast(copy.value.dtype(), WithArgs(load, {load.arg(0), guard, load.arg(2)}));
  restated = MergeAxes(std::move(restated));
  return restated.spatial.size() < copy.spatial.size() ? restated : copy;
}

// Has the product read a copy of its first factor, with its padding written out.
std::optional<Contraction> WithCopy(Workload workload, DType dtype, const AxisOrder& order) {
  Stage& product = workload.stages[0];
  const Expr read = Unwidened(product.term.arg(0));
  const Axes axes = product.spatial + product.reduced;
  Exprs last_point;
  for (const Axis& axis : axes) last_point.push_back(axis.extent - 1);
  Exprs indices = IndicesOf(read);
  const Exprs firsts = Substitute(indices, Bind(VariablesOf(axes), Exprs(axes.size(), 0)));
  Shape shape = Substitute(indices, Bind(VariablesOf(axes), last_point));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = Canonical(Max(shape[axis] + 1 - firsts[axis], 0));
    indices[axis] = indices[axis] - firsts[axis];
  }
  // Wide dilations can make the padded copy larger than all the reads from it.
  const double size = PointsIn(AxesOver(shape, "i"));
  if (size > 1e6 && size > PointsIn(product.spatial + product.reduced)) return std::nullopt;
  Stage copy = Map(shape, [&](Exprs at) {
    // A zero point may differ between the samples of a batch.
    Bindings same;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      at[axis] = at[axis] + firsts[axis];
      if (read.arg(axis).op() == Op::kVariable) same.emplace_back(read.arg(axis), at[axis]);
    }
    const Expr fill = read->padded ? Substitute(read.args().back(), same) : Expr();
    return Cast(dtype, Read(SourceOf(read), read.dtype(), at, fill));
  });
  if (DependsOnAny(copy.value, axes)) return std::nullopt;
  copy.operand = static_cast<int>(workload.operands.size());
  // Where a size has a near bound, as a strip's rows have, the strides need not depend on it.
  for (Expr& extent : shape) {
    if (RangeOf(extent).max <= 2 * Typical(extent)) extent = RangeOf(extent).max;
  }
  workload.operands.push_back(
      {Operand::Role::kTemporary, copy.value.dtype(), shape, DenseStrides(shape, order)});
  product.term =
      Cast(product.term.dtype(), Read(copy.operand, dtype, indices)) * product.term.arg(1);
  std::optional<Contraction> form = MatchContraction(workload);
  if (form) form->copy = GuardingElements(CanonicalNest(workload, copy));
  return form;
}

bool LiesAlongDepth(const Contraction& form) {
  return FixedStrideOf(form.a.arg(0), form.nest.reduced.back().variable) == 1;
}

// Columns run in vectors, so they are the output's innermost axis that only `b` moves along.
bool SortAxes(Contraction& contraction) {
  const Axes& spatial = contraction.nest.spatial;
  const auto column = std::find_if(spatial.rbegin(), spatial.rend(), [&](const Axis& axis) {
    return DependsOn(contraction.b, axis.variable) && !DependsOn(contraction.a, axis.variable);
  });
  if (column == spatial.rend()) return false;
  contraction.column = *column;
  for (const Axis& axis : spatial) {
    if (&axis == &*column) continue;
    (DependsOn(contraction.b, axis.variable) ? contraction.batch : contraction.rows)
        .push_back(axis);
  }
  return true;
}

}  // namespace

std::optional<Contraction> MatchContraction(const Workload& workload) {
  const Stage* stage = workload.stages.data();
  if (workload.stages.size() != 1 || !IsProduct(*stage)) return std::nullopt;
  const Axes axes = stage->spatial + stage->reduced;
  if (!std::ranges::all_of(stage->term.args(), [&](const Expr& factor) {
        return ReadsEvenly(Unwidened(factor), axes);
      }))
    return std::nullopt;
  Contraction contraction{workload};
  contraction.nest = CanonicalNest(contraction.workload, contraction.workload.stages[0]);
  if (contraction.nest.reduced.empty()) contraction.nest.reduced = {{Variable("k"), 1}};
  contraction.a = Unwidened(contraction.nest.term.arg(0));
  contraction.b = Unwidened(contraction.nest.term.arg(1));
  // A factor that lies wholly in the padding has become a constant.
  if (contraction.a.op() != Op::kLoad || contraction.b.op() != Op::kLoad ||
      IsGuarded(contraction.b) || !SortAxes(contraction))
    return std::nullopt;
  const Axes& depth = contraction.nest.reduced;
  for (const Axis& axis : contraction.batch + depth + Axes{contraction.column}) {
    if (!AsInteger(axis.extent) && !IsOpenEnded(axis.extent)) return std::nullopt;
  }
  if (contraction.has_open_depth() &&
      (depth.size() > 1 || FixedStrideOf(contraction.b.arg(0), contraction.column.variable) != 1))
    return std::nullopt;
  return contraction;
}

std::optional<Contraction> WithPlainFirstFactor(const Contraction& form, DType dtype, int group) {
  const bool has_groups =
      group == 1 || (LiesAlongDepth(form) && IsInteger(form.nest.reduced.back().extent % group, 0));
  if (!IsGuarded(form.a) && form.a.dtype() == dtype && has_groups) return form;
  AxisOrder order = OrderOf(form.workload.operands[SourceOf(form.a)].strides);
  std::optional<Contraction> copied = WithCopy(form.workload, dtype, order);
  if (!copied || group == 1 || LiesAlongDepth(*copied)) return copied;

  // The depth starts with a convolution's channels.
  const Stage& stage = form.workload.stages[0];
  std::ranges::stable_partition(order, [&](int axis) {
    return !DependsOn(Unwidened(stage.term.arg(0)).arg(axis), stage.reduced[0].variable);
  });
  copied = WithCopy(form.workload, dtype, order);
  return copied && LiesAlongDepth(*copied) ? copied : std::nullopt;
}

}  // namespace tunesmith
