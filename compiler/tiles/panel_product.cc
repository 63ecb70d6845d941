#include "compiler/tiles/panel_product.h"

#include <algorithm>

#include "compiler/expr/size.h"
#include "compiler/tiles/register_tile.h"
#include "compiler/tiles/vector_nest.h"
#include "runtime/kernel.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

// Steps between streams. Without them, a round depth has all reach the end of a page at once.
constexpr int64_t kStreamGap = 9;

int64_t CountOf(const Axes& axes) { return AsInteger(Product(ExtentsOf(axes))).value(); }

Bindings PointAt(const Axes& axes, const Expr& position) {
  return Bind(VariablesOf(axes), Unravel(position, ExtentsOf(axes)));
}

// The innermost axes that make up `steps` of the depth. The first may be only part of an axis.
Axes InnerAxes(const Axes& depth, int64_t steps) {
  Axes inner;
  for (auto axis = depth.rbegin(); axis != depth.rend() && (steps > 1 || inner.empty()); ++axis) {
    const int64_t extent = std::min(steps, *AsInteger(axis->extent));
    inner.insert(inner.begin(), {axis->variable, extent});
    steps /= extent;
  }
  return inner;
}

class Lowering {
 public:
  Lowering(ProgramBuilder& program, const Contraction& contraction, const ContractionTiling& tiling)
      : loops_(program.loops()),
        form_(contraction),
        tiling_(tiling),
        dtype_(contraction.a.dtype()),
        rows_(static_cast<int64_t>(PointsIn(contraction.rows))),
        actual_rows_(Product(ExtentsOf(contraction.rows))),
        columns_(CountOf({contraction.column})),
        depth_(CountOf(contraction.nest.reduced)),
        packed_depth_(tiling.streams ? depth_ + kStreamGap : depth_),
        slices_(depth_ / tiling.slice),
        slice_axes_(InnerAxes(contraction.nest.reduced, tiling.slice)),
        packed_(program.Pack(
            SourceOf(form_.b),
            CountOf(form_.batch) * tiling.panels * packed_depth_ * tiling.panel_width,
            [&](LoopBuilder& loops, int source, int packed) { Pack(loops, source, packed); })) {}

  void Run() {
    Exprs grid = {CountOf(form_.batch), tiling_.row_blocks, tiling_.column_blocks};
    if (tiling_.columns_outer) std::swap(grid[1], grid[2]);
    loops_.Parallel(Product(grid), [&](const Expr& task) {
      Exprs cell = Unravel(task, grid);
      if (tiling_.columns_outer) std::swap(cell[1], cell[2]);
      LowerTask(IsInteger(grid[0], 1) ? 0 : cell[0],
                Share("tile", cell[1], tiling_.row_blocks,
                      AsInteger(actual_rows_) ? tiling_.tiles
                                              : (actual_rows_ + Tallest() - 1) / Tallest()),
                Share("panel", cell[2], tiling_.column_blocks, tiling_.panels));
    });
  }

 private:
  struct Range {
    Expr begin;
    Expr end;
  };

  // Where one register tile is.
  struct Site {
    Expr item;  // Of the batch.
    Expr slice;
    Expr tile;
    Expr panel;
    Expr prefetch_from;  // In the packed buffer. Undefined for no prefetching.
  };

  int Tallest() const { return static_cast<int>(CeilDiv(rows_, tiling_.tiles)); }

  Range Share(std::string_view name, const Expr& part, int64_t parts, const Expr& count) {
    if (parts == 1) return {0, count};
    const Expr begin = loops_.Let(name, part * count / parts);
    return {begin,
            IsInteger(count, parts) ? begin + 1 : loops_.Let(name, (part + 1) * count / parts)};
  }

  Expr PackedOffset(const Expr& item, const Expr& panel, const Expr& step) const {
    return (item * tiling_.panels + panel) * packed_depth_ * tiling_.panel_width +
           VectorAt(step, 0);
  }

  // Within a panel.
  Expr VectorAt(const Expr& step, const Expr& vector) const {
    return tiling_.streams ? (vector * packed_depth_ + step) * tiling_.lanes
                           : step * tiling_.panel_width + vector * tiling_.lanes;
  }

  // The last panel is filled up with zeros.
  void Pack(LoopBuilder& loops, int source, int packed) const {
    const Axes& depth = form_.nest.reduced;
    const Expr& column = form_.column.variable;
    const Expr guard = columns_ % tiling_.panel_width == 0 ? Expr() : Less(column, columns_);
    const Expr element = Load(source, form_.b.dtype(), form_.b.arg(0), guard, 0);
    constexpr int64_t kElementsWorthATask = 16384;
    const int64_t panels = CountOf(form_.batch) * tiling_.panels;
    const int64_t tasks = CeilDiv(panels * depth_ * tiling_.panel_width, kElementsWorthATask);
    loops.ParallelFor("panel", panels, tasks, [&](const Expr& index) {
      const Expr item = index / tiling_.panels;
      const Expr panel = index % tiling_.panels;
      loops.For(depth, [&](const Bindings& point) {
        const Expr step = Substitute(Ravel(VariablesOf(depth), ExtentsOf(depth)), point);
        loops.For("vector", tiling_.panel_width / tiling_.lanes, [&](const Expr& vector) {
          const Piece piece{panel * tiling_.panel_width + vector * tiling_.lanes, tiling_.lanes};
          loops.Store(packed,
                      Ramp(PackedOffset(item, panel, 0) + VectorAt(step, vector), 1, tiling_.lanes),
                      Vectorize(element, column, piece, point + PointAt(form_.batch, item)));
        });
      });
    });
  }

  void LowerTask(const Expr& item, const Range& tiles, const Range& panels) {
    loops_.For("slice", slices_, [&](const Expr& slice) {
      if (!tiling_.tiles_inner) {
        return ForTiles(tiles, [&](const Expr& tile, int height) {
          ForPanels(panels, [&](const Expr& panel, int64_t width) {
            LowerTile({item, slice, tile, panel}, height, width);
          });
        });
      }
      ForPanels(panels, [&](const Expr& panel, int64_t width) {
        const Expr next = loops_.Let("next", NextOffset(item, slice, panel, panels));
        ForTiles(tiles, [&](const Expr& tile, int height) {
          const Expr share = next + (tile - tiles.begin) * (tiling_.slice * PrefetchStride());
          LowerTile({item, slice, tile, panel, tiling_.prefetch_panel ? share : Expr()}, height,
                    width);
        });
      });
    });
  }

  // Where the part of `b` starts that this task, or the next, reads after this one.
  Expr NextOffset(const Expr& item, const Expr& slice, const Expr& panel,
                  const Range& panels) const {
    const Expr after_block = Select(Less(slice + 1, slices_),
                                    PackedOffset(item, panels.begin, (slice + 1) * tiling_.slice),
                                    PackedOffset(item, panels.end, 0));
    return Select(Less(panel + 1, panels.end), PackedOffset(item, panel + 1, slice * tiling_.slice),
                  after_block);
  }

  // The elements to prefetch in each step of the depth, so that a block's tiles cover a panel.
  int64_t PrefetchStride() const {
    return CeilDiv(tiling_.panel_width, tiling_.tiles / tiling_.row_blocks);
  }

  // Runs `body` over a range whose indices below `split` are of one kind, and the rest of another.
  void ForEitherKind(std::string_view name, const Range& range, int64_t split, int64_t count,
                     const std::function<void(const Expr& index, bool first_kind)>& body) {
    const auto first = [&](const Expr& index) { body(index, true); };
    const auto second = [&](const Expr& index) { body(index, false); };
    if (split > 0)
      loops_.For(name, range.begin, split == count ? range.end : Min(range.end, split), first);
    if (split < count)
      loops_.For(name, split == 0 ? range.begin : Max(range.begin, split), range.end, second);
  }

  void ForTiles(const Range& range, const std::function<void(const Expr& tile, int height)>& body) {
    if (!AsInteger(actual_rows_)) {
      return loops_.For("tile", range.begin, range.end,
                        [&](const Expr& tile) { body(tile, Tallest()); });
    }
    const auto height = static_cast<int>(rows_ / tiling_.tiles);
    ForEitherKind("tile", range, rows_ % tiling_.tiles, tiling_.tiles,
                  [&](const Expr& tile, bool taller) { body(tile, height + (taller ? 1 : 0)); });
  }

  void ForPanels(const Range& range,
                 const std::function<void(const Expr& panel, int64_t width)>& body) {
    const int64_t width = tiling_.panel_width;
    ForEitherKind(
        "panel", range, columns_ / width, tiling_.panels,
        [&](const Expr& panel, bool whole) { body(panel, whole ? width : columns_ % width); });
  }

  void LowerTile(const Site& site, int height, int64_t width) {
    const Nest& nest = form_.nest;
    const Expr& column = form_.column.variable;
    const std::vector<Piece> pieces =
        CutIntoVectors(site.panel * tiling_.panel_width, width, tiling_.lanes);
    const bool taller = height == Tallest();
    const Expr first_row = site.tile * height + (taller ? 0 : rows_ % tiling_.tiles);
    std::vector<Bindings> rows(height);
    for (int row = 0; row < height; ++row) {
      const Expr index = AsInteger(actual_rows_)
                             ? first_row + row
                             : loops_.Let("row", Min(first_row + row, actual_rows_ - 1));
      rows[row] = PointAt(form_.batch, site.item) + PointAt(form_.rows, index);
    }

    if (tiling_.prefetch_results) {
      for (const Bindings& row : rows)
        PrefetchResults(loops_, nest, column, site.panel * tiling_.panel_width, width, row);
    }
    RegisterTile tile(loops_, height, static_cast<int>(pieces.size()), {dtype_, tiling_.lanes});
    Multiply(tile, site, rows);

    // Between slices the output holds the sums so far.
    const auto at = [&](int row, int vector) {
      return Vectorize(nest.at[0], column, pieces[vector], rows[row]);
    };
    const auto finish = [&](bool add_earlier, bool last) {
      tile.ForEach([&](int row, int vector, const Expr& sum) {
        Expr total = Lanes(sum, 0, pieces[vector].lanes);
        if (add_earlier) total = total + Load(nest.operand, dtype_, at(row, vector));
        if (last) return StoreResults(loops_, nest, column, pieces[vector], rows[row], total);
        loops_.Store(nest.operand, at(row, vector), total);
      });
    };
    const auto save_partial_sums = [&] {
      const Expr is_first = slices_ == 2 ? Bool(true) : Equal(site.slice, 0);
      loops_.If(is_first, [&] { finish(false, false); }, [&] { finish(true, false); });
    };
    loops_.If(
        Equal(site.slice, slices_ - 1), [&] { finish(slices_ > 1, true); }, save_partial_sums);
  }

  void Multiply(RegisterTile& tile, const Site& site, const std::vector<Bindings>& rows) {
    // The index into `a` is linear, so it is the start of a row's slice plus a step's offset.
    const Expr& index = form_.a.arg(0);
    const Axes& depth = form_.nest.reduced;
    const Expr first_step = site.slice * tiling_.slice;
    Exprs starts;
    for (const Bindings& row : rows)
      starts.push_back(Substitute(index, row + PointAt(depth, first_step)));
    Exprs strides;
    for (const Axis& axis : slice_axes_) strides.push_back(StrideOf(index, axis.variable).value());
    const Expr panel = loops_.Let("panel_start", PackedOffset(site.item, site.panel, first_step));
    if (form_.rows.size() > 1) {
      for (Expr& start : starts) start = loops_.Let("row_start", start);
    }

    const Axes outer(slice_axes_.begin(), slice_axes_.end() - 1);
    const int64_t run = *AsInteger(slice_axes_.back().extent);
    // A short run is one piece of straight code.
    const Depth slice{slice_axes_, run < 2 * tiling_.unroll ? run : tiling_.unroll};
    tile.Sum(slice, [&](const Bindings& point, const Expr& first, int64_t count) {
      for (int64_t k = 0; k < count; ++k) {
        Exprs at = Substitute(VariablesOf(outer), point);
        at.push_back(first + k);
        const Expr step = Ravel(at, ExtentsOf(slice_axes_));
        if (k == 0) Prefetch(site, step, count);
        tile.AddOuterProduct(
            [&](int row) {
              return Load(SourceOf(form_.a), dtype_, starts[row] + OffsetOf(at, strides));
            },
            [&](int vector) {
              return Widened(Load(packed_, form_.b.dtype(),
                                  Ramp(panel + VectorAt(step, vector), 1, tiling_.lanes)));
            });
      }
    });
  }

  void Prefetch(const Site& site, const Expr& step, int64_t steps) {
    if (!site.prefetch_from.defined()) return;
    const int64_t line = runtime::kAlignment / SizeOf(form_.b.dtype());
    for (int64_t done = 0; done < steps * PrefetchStride(); done += line) {
      loops_.Prefetch(packed_, site.prefetch_from + step * PrefetchStride() + done);
    }
  }

  LoopBuilder& loops_;
  const Contraction& form_;
  const ContractionTiling& tiling_;
  DType dtype_;
  int64_t rows_;  // That the tiling was made for.
  Expr actual_rows_;
  int64_t columns_;
  int64_t depth_;
  int64_t packed_depth_;
  int64_t slices_;
  Axes slice_axes_;
  int packed_;
};

}  // namespace

void LowerContraction(ProgramBuilder& program, const Contraction& contraction,
                      const ContractionTiling& tiling) {
  Lowering(program, contraction, tiling).Run();
}

}  // namespace tunesmith
