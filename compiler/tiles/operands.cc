#include "compiler/tiles/operands.h"

#include "compiler/loops/vectorize.h"
#include "runtime/kernel.h"

namespace tunesmith {

LeftOperand InPlace(const Expr& load, const Axes& rows, const Slices& slices,
                    const Bindings& others, int group) {
  const Expr& innermost = slices.depth.back().variable;
  const Expr index =
      group == 1 ? load.arg(0) : Substitute(load.arg(0), {{innermost, innermost * group}});
  Exprs strides;
  for (const Axis& axis : slices.within) strides.push_back(StrideOf(index, axis.variable).value());
  return {.locate =
              [=](LoopBuilder& loops, const Expr& row, const Expr& first_step) {
                const Expr start = Substitute(
                    index, others + PointAt(rows, row) + PointAt(slices.depth, first_step));
                // Evenly spaced rows share one address, as long as their offsets stay in sight.
                return rows.size() > 1 ? loops.Let("row_start", start) : start;
              },
          .read =
              [=](const Expr& start, const Exprs& at) {
                const Expr elements = Load(SourceOf(load), load.dtype(),
                                           Ramp(start + OffsetOf(at, strides), 1, group));
                return group == 1 ? elements : Regroup(DType::kI32, elements);
              }};
}

RightOperand InPlace(const Contraction& form, const Panels& panels, int lanes, const Expr& first) {
  const Bindings item = PointAt(form.batch, first / panels.CountAtRunTime());
  return {.locate = [](const Expr& panel, const Expr&) { return panel; },
          .read =
              [=, &form](const Expr& panel, const Expr& step, int vector) {
                return Cast(form.nest.term.dtype(),
                            Vectorize(form.b, form.column.variable,
                                      {panels.ColumnOf(panel, vector * lanes), lanes},
                                      item + PointAt(form.nest.reduced, step)));
              },
          .look_ahead =
              [=, &form](LoopBuilder& loops, const Expr& panel, const Expr& step, int64_t,
                         int vectors) {
                const int64_t line = runtime::kAlignment / SizeOf(form.b.dtype());
                for (int64_t done = 0; done < int64_t{vectors} * lanes; done += line) {
                  const Bindings at = {{form.nest.reduced[0].variable, step},
                                       {form.column.variable, panels.ColumnOf(panel, done)}};
                  loops.Prefetch(SourceOf(form.b), Substitute(form.b.arg(0), item + at),
                                 Prefetch::Into::kNearestCache);
                }
              }};
}

}  // namespace tunesmith
