#include "compiler/tiles/accumulators.h"

#include "compiler/tiles/blocking.h"
#include "compiler/tiles/vector_nest.h"

namespace tunesmith {

Accumulator IntoResults(const Contraction& form, const Axes& rows, const Bindings& item,
                        int64_t slices, bool prefetches, const Correction& correct) {
  const auto take = [=, &form](LoopBuilder& loops, const TileSite& site, const RegisterTile& tile) {
    const Nest& nest = form.nest;
    const Expr& column = form.column.variable;
    const auto point = [&](size_t row) { return item + PointAt(rows, site.rows[row]); };
    const auto at = [&](size_t row, size_t vector) {
      return Vectorize(nest.at[0], column, site.columns[vector], point(row));
    };
    const auto finish = [&](bool add_earlier, bool last) {
      std::vector<Exprs> totals(site.rows.size());
      tile.ForEach([&](int row, int vector, const Expr& sum) {
        const Expr total = Lanes(sum, 0, site.columns[vector].lanes);
        // A tile may repeat a row, so all are read before any is written.
        totals[row].push_back(
            add_earlier
                ? loops.Let("total", total + Load(nest.operand, sum.dtype(), at(row, vector)))
                : total);
      });
      if (last && correct) correct(loops, site, totals);
      for (size_t row = 0; row < totals.size(); ++row) {
        for (size_t vector = 0; vector < totals[row].size(); ++vector) {
          if (last) {
            StoreResults(loops, nest, column, site.columns[vector], point(row),
                         totals[row][vector]);
          } else {
            loops.Store(nest.operand, at(row, vector), totals[row][vector]);
          }
        }
      }
    };
    const auto save_partial_sums = [&] {
      const Expr is_first = slices == 2 ? Bool(true) : Equal(site.slice, 0);
      loops.If(is_first, [&] { finish(false, false); }, [&] { finish(true, false); });
    };
    loops.If(Equal(site.slice, slices - 1), [&] { finish(slices > 1, true); }, save_partial_sums);
  };
  if (!prefetches) return {take};
  return {take, [=, &form](LoopBuilder& loops, const TileSite& site) {
            int64_t width = 0;
            for (const Piece& piece : site.columns) width += piece.lanes;
            for (const Expr& row : site.rows) {
              PrefetchResults(loops, form.nest, form.column.variable, site.columns[0].start, width,
                              item + PointAt(rows, row));
            }
          }};
}

Accumulator IntoScratch(int buffer, const Expr& start, int64_t row_stride) {
  return {[=](LoopBuilder& loops, const TileSite& site, const RegisterTile& tile) {
    tile.ForEach([&](int row, int vector, const Expr& sum) {
      const Piece& piece = site.columns[vector];
      loops.Store(buffer, Ramp(start + site.rows[row] * row_stride + piece.start, 1, piece.lanes),
                  Lanes(sum, 0, piece.lanes));
    });
  }};
}

}  // namespace tunesmith
