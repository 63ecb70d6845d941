#include "compiler/workload/nest.h"

#include <algorithm>
#include <cstdlib>
#include <unordered_set>

#include "compiler/expr/size.h"

namespace tunesmith {
namespace {

void DropUnitAxes(Stage& stage) {
  Bindings zeros;
  for (Axes* axes : {&stage.spatial, &stage.reduced}) {
    std::erase_if(*axes, [&](const Axis& axis) {
      if (IsInteger(axis.extent, 1)) zeros.emplace_back(axis.variable, 0);
      return IsInteger(axis.extent, 1);
    });
  }
  stage = Substituted(std::move(stage), zeros);
}

Expr ToLoad(const Expr& read, const Operand& operand, const Axes& axes) {
  const Exprs indices = IndicesOf(read);
  const Expr offset = OffsetOf(indices, operand.strides);
  if (!read->padded) return Load(SourceOf(read), read.dtype(), offset);
  Expr guard = Bool(true);
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const Expr& index = indices[axis];
    const Expr& size = operand.shape[axis];
    const bool is_open = IsOpenEnded(size);
    const std::optional<Interval> bounds = BoundsOf(index, axes);
    if (is_open ? !NeverNegative(index, axes) : !bounds || bounds->min < 0)
      guard = And(guard, LessEqual(0, index));
    if (is_open ? !StaysBelow(index, size, axes) : !bounds || !(bounds->max < AsInteger(size)))
      guard = And(guard, Less(index, size));
  }
  return Load(SourceOf(read), read.dtype(), offset, guard, read.args().back());
}

// An axis goes by the first of `indices` that it moves. An unknown stride counts as long.
void SortByStride(Axes& axes, const Exprs& indices) {
  std::ranges::stable_sort(axes, std::greater(), [&](const Axis& axis) {
    for (const Expr& index : indices) {
      const std::optional<Expr> stride = StrideOf(index, axis.variable);
      if (!stride) break;
      if (!IsInteger(*stride, 0)) return std::abs(Nominal(*stride));
    }
    return INT64_MAX;
  });
}

// Whether `e` sees the two axes only as outer * inner.extent + inner.
bool WalksAsOne(const Expr& e, const Axis& outer, const Axis& inner,
                std::unordered_set<const ExprNode*>& accepted) {
  if (!accepted.insert(e.get()).second) return true;
  if (e.dtype() == DType::kI64) {
    const std::optional<Expr> outer_stride = StrideOf(e, outer.variable);
    const std::optional<Expr> inner_stride = StrideOf(e, inner.variable);
    if (outer_stride && inner_stride && IsSize(*outer_stride) && IsSize(*inner_stride))
      return SameSize(*inner_stride * inner.extent, *outer_stride);
  }
  return std::ranges::all_of(
      e.args(), [&](const Expr& arg) { return WalksAsOne(arg, outer, inner, accepted); });
}

void MergeNeighbours(Nest& nest, Axes& axes) {
  for (size_t index = axes.size(); index-- > 1;) {
    const Axis outer = axes[index - 1];
    const Axis inner = axes[index];
    std::unordered_set<const ExprNode*> accepted;
    const auto walks_as_one = [&](const Expr& e) {
      return !e.defined() || WalksAsOne(e, outer, inner, accepted);
    };
    if (!std::ranges::all_of(Exprs{nest.at[0], nest.value, nest.term}, walks_as_one)) continue;
    nest = Substituted(nest, {{outer.variable, 0}});
    axes[index - 1] = {inner.variable, outer.extent * inner.extent};
    axes.erase(axes.begin() + static_cast<ptrdiff_t>(index));
  }
}

}  // namespace

Nest Flatten(const Workload& workload, const Stage& stage) {
  Nest nest = stage;
  DropUnitAxes(nest);
  const Axes axes = nest.spatial + nest.reduced;
  nest = RewriteReads(std::move(nest), [&](const Expr& read) {
    return ToLoad(read, workload.operands[SourceOf(read)], axes);
  });
  nest.at = {OffsetOf(nest.at, workload.operands[nest.operand].strides)};
  SortByStride(nest.spatial, nest.at);
  if (nest.term.defined()) {
    Exprs indices;
    for (const Expr& load : FindAll(nest.term, Op::kLoad)) indices.push_back(load.arg(0));
    SortByStride(nest.reduced, indices);
  }
  return nest;
}

Nest MergeAxes(Nest nest) {
  MergeNeighbours(nest, nest.spatial);
  MergeNeighbours(nest, nest.reduced);
  return nest;
}

}  // namespace tunesmith
