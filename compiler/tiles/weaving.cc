#include "compiler/tiles/weaving.h"

#include <algorithm>

namespace tunesmith {

bool CanWeave(const Nest& nest, int lanes) {
  if (nest.reducer != Reducer::kNone || nest.spatial.size() < 2) return false;
  const Axis& inner = nest.spatial.back();
  const Axis& outer = nest.spatial.rbegin()[1];
  const int64_t count = AsInteger(inner.extent).value_or(0);
  if (count < 2 || 2 * count > lanes || FixedStrideOf(nest.at[0], inner.variable) != 1 ||
      FixedStrideOf(nest.at[0], outer.variable) != count)
    return false;
  const auto moves_evenly = [&](const Expr& load) {
    const Expr& index = load.arg(0);
    return !IsGuarded(load) && FindAll(index, Op::kLoad).empty() &&
           FixedStrideOf(index, inner.variable) && FixedStrideOf(index, outer.variable);
  };
  // The two axes may matter only to where it reads.
  const Expr rest = Rewrite(nest.value, [](const Expr& e) {
    return e.op() == Op::kLoad ? Variable("element", e.type()) : e;
  });
  return std::ranges::all_of(FindAll(nest.value, Op::kLoad), moves_evenly) &&
         !DependsOnAny(rest, {inner, outer});
}

void StoreWoven(LoopBuilder& loops, const Nest& nest, const Expr& axis, const Piece& piece,
                const Axis& woven, const Bindings& point) {
  const int lanes = piece.lanes * static_cast<int>(*AsInteger(woven.extent));
  const Bindings first = point + Bindings{{axis, piece.start}, {woven.variable, 0}};
  const Expr lane = Ramp(Cast(DType::kI64, 0), Cast(DType::kI64, 1), lanes);
  const Expr value = Rewrite(nest.value, [&](const Expr& e) {
    if (e.op() != Op::kLoad) return e;
    const Expr& index = e.arg(0);
    return Load(
        SourceOf(e), e.dtype(),
        Substitute(index, first) + (lane / woven.extent * *FixedStrideOf(index, axis) +
                                    lane % woven.extent * *FixedStrideOf(index, woven.variable)));
  });
  loops.Store(nest.operand, Ramp(Substitute(nest.at[0], first), 1, lanes),
              Substitute(value, point));
}

}  // namespace tunesmith
