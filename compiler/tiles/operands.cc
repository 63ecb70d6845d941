#include "compiler/tiles/operands.h"

#include "compiler/expr/size.h"
#include "compiler/loops/vectorize.h"
#include "runtime/kernel.h"

namespace tunesmith {
namespace {

// Steps between streams. Without them, a round depth has all reach the end of a page at once.
constexpr int64_t kStreamGap = 9;
constexpr int64_t kElementsWorthATask = 16384;

Expr WithinPanel(const PackedPanels& packed, const Expr& step, const Expr& vector) {
  return packed.streams ? (vector * (packed.depth + kStreamGap) + step) * packed.lanes
                        : step * packed.width + vector * packed.lanes;
}

}  // namespace

LeftOperand InPlace(const Expr& load, const Axes& rows, const Slices& slices,
                    const Bindings& others) {
  const Expr& index = load.arg(0);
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
                return Load(SourceOf(load), load.dtype(), start + OffsetOf(at, strides));
              }};
}

RightOperand InPlace(const Contraction& form, const Panels& panels, int lanes, const Expr& first) {
  const Bindings item = PointAt(form.batch, first / panels.CountAtRunTime());
  return {.locate = [](const Expr& panel, const Expr&) { return panel; },
          .read =
              [=, &form](const Expr& panel, const Expr& step, int vector) {
                return Widened(Vectorize(form.b, form.column.variable,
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

int64_t PackedPanels::PanelSize() const { return (streams ? depth + kStreamGap : depth) * width; }

Expr PackedPanels::Locate(const Expr& panel, const Expr& step, const Expr& vector) const {
  return panel * PanelSize() + WithinPanel(*this, step, vector) + start;
}

RightOperand PackedPanels::From(const Expr& first) const {
  return {.locate = [*this, first](const Expr& panel,
                                   const Expr& step) { return Locate(first + panel, step, 0); },
          .read =
              [*this](const Expr& from, const Expr& step, int vector) {
                return Widened(
                    Load(buffer, dtype, Ramp(from + WithinPanel(*this, step, vector), 1, lanes)));
              },
          .prefetch =
              [*this](LoopBuilder& loops, const Expr& from, int64_t count) {
                for (int64_t done = 0; done < count; done += runtime::kAlignment / SizeOf(dtype))
                  loops.Prefetch(buffer, from + done, Prefetch::Into::kSecondCache);
              },
          .look_ahead =
              [*this](LoopBuilder& loops, const Expr& from, const Expr& step, int64_t phase,
                      int vectors) {
                for (int vector = 0; vector < vectors; ++vector) {
                  const int64_t passed = (streams ? phase : phase * vectors + vector) * lanes;
                  if (passed * SizeOf(dtype) % runtime::kAlignment != 0) continue;
                  loops.Prefetch(buffer, from + WithinPanel(*this, step, vector),
                                 Prefetch::Into::kNearestCache);
                }
              }};
}

PackedPanels PackPanels(ProgramBuilder& program, const Contraction& form, const Panels& panels,
                        int lanes, bool streams) {
  const Axes& depth = form.nest.reduced;
  const Expr& column = form.column.variable;
  const Expr across = panels.CountAtRunTime();
  const Expr count = Product(ExtentsOf(form.batch)) * across;
  PackedPanels packed{.dtype = form.b.dtype(),
                      .lanes = lanes,
                      .width = panels.width,
                      .depth = AsInteger(Product(ExtentsOf(depth))).value(),
                      .streams = streams};
  const auto fill = [&](LoopBuilder& loops, int source, int destination) {
    const Expr element = Load(source, packed.dtype, form.b.arg(0));
    const Expr padded = Load(source, packed.dtype, form.b.arg(0), Less(column, panels.columns), 0);
    const int64_t tasks = CeilDiv(
        std::max<int64_t>(Typical(count), 1) * packed.depth * packed.width, kElementsWorthATask);
    loops.ParallelFor("panel", count, tasks, [&](const Expr& index) {
      const Expr item = index / across;
      const Expr panel = index % across;
      loops.For(depth, [&](const Bindings& point) {
        const Expr step = Substitute(Ravel(VariablesOf(depth), ExtentsOf(depth)), point);
        loops.For("vector", panels.width / lanes, [&](const Expr& vector) {
          const Piece piece{panels.ColumnOf(panel, vector * lanes), lanes};
          const auto store = [&](const Expr& value) {
            loops.Store(destination,
                        Ramp(packed.Locate(item * across + panel, step, vector), 1, lanes),
                        Vectorize(value, column, piece, point + PointAt(form.batch, item)));
          };
          if (panels.overlapped.defined() || panels.columns % panels.width == 0)
            return store(element);
          // A masked gather is several times as slow as a plain one.
          loops.If(
              LessEqual(piece.start + lanes, panels.columns), [&] { store(element); },
              [&] {
                loops.If(
                    Less(piece.start, panels.columns), [&] { store(padded); },
                    [&] { store(Constant(Type{packed.dtype}, 0)); });
              });
        });
      });
    });
  };
  packed.buffer = program.Pack(SourceOf(form.b), count * packed.PanelSize(), fill);
  return packed;
}

}  // namespace tunesmith
