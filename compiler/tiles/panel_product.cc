#include "compiler/tiles/panel_product.h"

namespace tunesmith {
namespace {

constexpr int64_t kStepsAhead = 16;

// The factors that a tile prefetches in each step of the depth.
int64_t PrefetchStride(const PanelProduct& product) {
  return CeilDiv(product.panels.width, product.prefetching_tiles);
}

// Where the right factors start that this block, or the next, reads after those of `panel`.
Expr LocateNext(const PanelProduct& product, const Expr& slice, const Expr& panel,
                const IndexRange& panels) {
  const auto locate = [&](const Expr& of_panel, const Expr& of_slice) {
    return product.right.locate(of_panel, of_slice * product.slices.length);
  };
  const Expr after_block = Select(Less(slice + 1, product.slices.count),
                                  locate(panels.begin, slice + 1), locate(panels.end, 0));
  return Select(Less(panel + 1, panels.end), locate(panel + 1, slice), after_block);
}

// `ahead` is where the tile starts to prefetch, if it does.
void TakeSteps(LoopBuilder& loops, const PanelProduct& product, const TileSite& site,
               const Expr& panel, const Expr& ahead, RegisterTile& tile) {
  const Expr first_step = site.slice * product.slices.length;
  const Expr right = loops.Let("panel_start", product.right.locate(panel, first_step));
  Exprs lefts;
  for (const Expr& row : site.rows) lefts.push_back(product.left.locate(loops, row, first_step));

  const Axes& axes = product.slices.within;
  const auto add = [&](const Bindings& outer, const Expr& first, int64_t count) {
    const auto point = [&](int64_t k) {
      return Substitute(VariablesOf(axes), outer + Bindings{{axes.back().variable, first + k}});
    };
    const auto position = [&](int64_t k) { return Ravel(point(k), ExtentsOf(axes)); };
    if (ahead.defined()) {
      const int64_t stride = PrefetchStride(product);
      product.right.prefetch(loops, ahead + position(0) * stride, count * stride);
    }
    for (int64_t done = 0; done < count;) {
      for (const MicroKernel::Step& step : product.kernel.steps) {
        for (int64_t k = done; product.looks_ahead && k < done + step.depth; ++k) {
          product.right.look_ahead(loops, right, position(k) + kStepsAhead, k,
                                   static_cast<int>(site.columns.size()));
        }
        tile.AddOuterProduct(
            step, [&](int row, int k) { return product.left.read(lefts[row], point(done + k)); },
            [&](int vector, int k) {
              return product.right.read(right, position(done + k), vector);
            });
        done += step.depth;
        // A convolution's rows overlap. LLVM would keep their loads for later steps, and spill
        // sums.
        if (count > 1) loops.Barrier();
      }
    }
  };
  // A short run is one piece of straight code.
  const int64_t run = AsInteger(axes.back().extent).value_or(INT64_MAX);
  tile.Sum({axes, run < 2 * product.unroll ? run : product.unroll}, add);
  if (!product.right.shortfall) return;
  tile.Update([&](int, int vector, const Expr& sum) {
    return sum + Select(Equal(site.slice, 0), product.right.shortfall(panel, vector), 0);
  });
}

void MultiplyTile(LoopBuilder& loops, const PanelProduct& product, const TileSite& site,
                  const Expr& panel, const Expr& ahead) {
  if (product.accumulator.prefetch) product.accumulator.prefetch(loops, site);
  RegisterTile tile(loops, static_cast<int>(site.rows.size()),
                    static_cast<int>(site.columns.size()), product.kernel);
  if (product.main_loop) {
    product.main_loop(loops, product, site, panel, tile);
  } else {
    TakeSteps(loops, product, site, panel, ahead, tile);
  }
  product.accumulator.take(loops, site, tile);
}

}  // namespace

void PanelProduct::Multiply(LoopBuilder& loops, const IndexRange& some_tiles,
                            const IndexRange& some_panels) const {
  loops.For("slice", slices.count, [&](const Expr& slice) {
    const auto multiply = [&](const Exprs& rows, const Expr& panel, int64_t width,
                              const Expr& ahead) {
      TileSite site{slice, rows, CutIntoVectors(0, width, kernel.sums.lanes)};
      for (Piece& piece : site.columns) piece.start = panels.ColumnOf(panel, piece.start);
      MultiplyTile(loops, *this, site, panel, ahead);
    };
    if (!tiles_inner) {
      return tiles.ForEach(loops, some_tiles, [&](const Expr&, const Exprs& rows) {
        panels.ForEach(loops, some_panels,
                       [&](const Expr& panel, int64_t width) { multiply(rows, panel, width, {}); });
      });
    }
    panels.ForEach(loops, some_panels, [&](const Expr& panel, int64_t width) {
      const Expr next = loops.Let("next", LocateNext(*this, slice, panel, some_panels));
      tiles.ForEach(loops, some_tiles, [&](const Expr& tile, const Exprs& rows) {
        if (prefetching_tiles == 0) return multiply(rows, panel, width, {});
        const int64_t share = slices.length * PrefetchStride(*this);
        multiply(rows, panel, width, next + (tile - some_tiles.begin) * share);
      });
    });
  });
}

}  // namespace tunesmith
