#include "compiler/tiles/long_sum.h"

#include "compiler/expr/size.h"

namespace tunesmith {
namespace {

// A block is `size` points of one axis, with all the points of those inside it.
struct Cut {
  size_t axis;
  int64_t size;
};

std::optional<Cut> CutOf(const Depth& depth) {
  int64_t room = depth.longest;
  for (size_t axis = depth.axes.size(); axis-- > 0;) {
    const int64_t most = RangeOf(depth.axes[axis].extent).max;
    if (most > room)
      return Cut{axis, axis + 1 == depth.axes.size() ? room - room % depth.step : room};
    room /= std::max<int64_t>(most, 1);
  }
  return std::nullopt;
}

// Runs one axis from `begin` to `end`, and those inside it whole.
void ForTerms(LoopBuilder& loops, const Depth& depth, size_t axis, const Expr& begin,
              const Expr& end, const Bindings& outer, const AddTerms& add) {
  const Expr& variable = depth.axes[axis].variable;
  const Expr& extent = depth.axes[axis].extent;
  if (axis + 1 < depth.axes.size()) {
    return loops.For(variable->name, begin, end, [&](const Expr& index) {
      ForTerms(loops, depth, axis + 1, 0, depth.axes[axis + 1].extent,
               outer + Bindings{{variable, index}}, add);
    });
  }
  const int64_t step = depth.step;
  loops.For(variable->name, begin / step, end / step,
            [&](const Expr& index) { add(outer, index * step, step); });
  if (const std::optional<int64_t> rest = AsInteger(extent % step); !rest) {
    loops.For("rest", end / step * step, end, [&](const Expr& index) { add(outer, index, 1); });
  } else if (*rest > 0) {
    loops.If(Equal(end, extent), [&] { add(outer, extent - *rest, *rest); });
  }
}

}  // namespace

void ReduceInBlocks(LoopBuilder& loops, Reducer reducer, const Depth& depth, const Exprs& totals,
                    const AddTerms& add) {
  const std::optional<Cut> cut = CutOf(depth);
  if (!cut || reducer != Reducer::kSum || !IsFloat(totals[0].dtype()))
    return ForTerms(loops, depth, 0, 0, depth.axes[0].extent, {}, add);

  const Axes outer(depth.axes.begin(), depth.axes.begin() + static_cast<ptrdiff_t>(cut->axis));
  const Expr& extent = depth.axes[cut->axis].extent;
  const Expr blocks = (extent + (cut->size - 1)) / cut->size;
  // The blocks may make a long sum themselves.
  const bool many = RangeOf(Product(ExtentsOf(outer)) * blocks).max > kLongSum;
  Exprs earlier;
  for (const Expr& total : totals) {
    earlier.push_back(loops.Assignable(
        "earlier", Constant({many ? DType::kF64 : total.dtype(), total.lanes()}, 0)));
  }
  loops.For(outer, [&](const Bindings& point) {
    loops.For("block", blocks, [&](const Expr& block) {
      ForTerms(loops, depth, cut->axis, block * cut->size, Min((block + 1) * cut->size, extent),
               point, add);
      for (size_t i = 0; i < totals.size(); ++i) {
        loops.Assign(earlier[i], earlier[i] + Cast(earlier[i].dtype(), totals[i]));
        loops.Assign(totals[i], Constant(totals[i].type(), 0));
      }
    });
  });
  for (size_t i = 0; i < totals.size(); ++i)
    loops.Assign(totals[i], Cast(totals[i].dtype(), earlier[i]));
}

}  // namespace tunesmith
