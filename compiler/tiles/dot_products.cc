#include "compiler/tiles/dot_products.h"

#include "compiler/tiles/vector_nest.h"
#include "runtime/kernel.h"

namespace tunesmith {
namespace {

Expr DotAt(const Nest& nest, int lanes, const Bindings& point) {
  const Axis& depth = nest.reduced[0];
  Expr whole;
  Expr rest = Identity(Reducer::kSum, nest.term.type());
  for (const Piece& piece : CutIntoVectors(0, *AsInteger(depth.extent), lanes)) {
    const Expr terms = Vectorize(nest.term, depth.variable, piece, point);
    if (piece.lanes < lanes) {
      rest = ReduceLanes(Reducer::kSum, terms);
    } else {
      whole = whole.defined() ? Combine(Reducer::kSum, whole, terms) : terms;
    }
  }
  return ReduceLanes(Reducer::kSum, whole) + rest;
}

}  // namespace

void DotProducts::Multiply(LoopBuilder& loops, const Bindings& item,
                           const IndexRange& columns) const {
  const Axis& depth = form.nest.reduced[0];
  const int64_t line = runtime::kAlignment / SizeOf(form.b.dtype());
  const RowTiles tiles = RowTiles::Equal(Product(ExtentsOf(form.rows)), rows);
  tiles.ForEach(loops, {0, tiles.count()}, [&](const Expr&, const Exprs& numbers) {
    std::vector<Bindings> points;
    for (const Expr& row : numbers) {
      Bindings& point = points.emplace_back(item + PointAt(form.rows, row));
      for (auto& [variable, index] : point) index = loops.Let("at", index);
    }
    loops.For("column", columns.begin, columns.end, [&](const Expr& column) {
      for (int64_t step = 0; ahead > 0 && step < AsInteger(depth.extent); step += line) {
        const Bindings later = {{form.column.variable, column + ahead}, {depth.variable, step}};
        loops.Prefetch(SourceOf(form.b), Substitute(form.b.arg(0), item + later),
                       Prefetch::Into::kNearestCache);
      }
      Exprs totals;
      for (const Bindings& point : points) {
        totals.push_back(loops.Let(
            "total", DotAt(form.nest, lanes, point + Bindings{{form.column.variable, column}})));
      }
      for (size_t row = 0; row < points.size(); ++row)
        StoreResults(loops, form.nest, form.column.variable, {column}, points[row], totals[row]);
    });
  });
}

}  // namespace tunesmith
