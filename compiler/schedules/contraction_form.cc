#include "compiler/schedules/contraction_form.h"

#include <algorithm>

#include "compiler/schedules/costs.h"

namespace tunesmith {
namespace {

bool IsSumOfProducts(const Stage& stage) {
  return stage.reducer == Reducer::kSum && IsFloat(stage.term.dtype()) &&
         stage.term.op() == Op::kMul && stage.term.arg(0).op() == Op::kRead &&
         stage.term.arg(1).op() == Op::kRead && PointsIn(stage.spatial + stage.reduced) > 0;
}

// Puts a stage in front of the product that copies the first factor with its padding written out.
bool MaterializePadding(Contraction& contraction) {
  Workload& workload = contraction.workload;
  Stage& product = workload.stages[contraction.stage];
  const Expr read = product.term.arg(0);
  Exprs indices = IndicesOf(read);
  Shape shape;
  Exprs firsts;
  for (Expr& index : indices) {
    const std::optional<Interval> bounds = BoundsOf(index, product.spatial + product.reduced);
    if (!bounds) return false;
    shape.emplace_back(bounds->max + 1 - bounds->min);
    firsts.emplace_back(bounds->min);
    index = index - bounds->min;
  }
  // Wide dilations can make the padded copy larger than all the reads from it.
  const double size = PointsIn(AxesOver(shape, "i"));
  if (size > 1e6 && size > PointsIn(product.spatial + product.reduced)) return false;
  Stage copy = Map(shape, [&](Exprs at) {
    for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = at[axis] + firsts[axis];
    return Read(SourceOf(read), read.dtype(), at, read.args().back());
  });
  copy.operand = static_cast<int>(workload.operands.size());
  const AxisOrder order = OrderOf(workload.operands[SourceOf(read)].strides);
  workload.operands.push_back(
      {Operand::Role::kTemporary, read.dtype(), shape, DenseStrides(shape, order)});
  product.term = Read(copy.operand, read.dtype(), indices) * product.term.arg(1);
  workload.stages.insert(workload.stages.begin() + static_cast<ptrdiff_t>(contraction.stage++),
                         copy);
  return true;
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
  const auto stage = std::ranges::find_if(workload.stages, IsSumOfProducts);
  if (stage == workload.stages.end() || !workload.sizes.empty()) return std::nullopt;
  Contraction contraction{workload, static_cast<size_t>(stage - workload.stages.begin())};
  if (IsGuarded(Flatten(workload, *stage).term.arg(0)) && !MaterializePadding(contraction))
    return std::nullopt;

  contraction.nest =
      CanonicalNest(contraction.workload, contraction.workload.stages[contraction.stage]);
  if (contraction.nest.reduced.empty()) contraction.nest.reduced = {{Variable("k"), 1}};
  contraction.a = contraction.nest.term.arg(0);
  contraction.b = contraction.nest.term.arg(1);
  // A factor that lies wholly in the padding has become a constant.
  if (contraction.a.op() != Op::kLoad || contraction.b.op() != Op::kLoad ||
      IsGuarded(contraction.b) || !SortAxes(contraction))
    return std::nullopt;
  return contraction;
}

}  // namespace tunesmith
