#include "compiler/tiles/blocked_product.h"

#include <algorithm>
#include <set>

#include "compiler/expr/size.h"
#include "compiler/tiles/packed_panels.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr int64_t kShortestSlice = 64;
// A loop over a long run gains nothing from more multiply-adds in its body, and compiles slower.
constexpr int64_t kLongRun = 32;
constexpr int64_t kLongestBody = 128;
constexpr int64_t kBlockSizes[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 1024};

int64_t TypicalExtent(const Axis& axis) { return static_cast<int64_t>(PointsIn({axis})); }

// The least block size that cuts `count` into as many blocks as `size` does.
int64_t LeastEquivalent(int64_t size, int64_t count) {
  return *std::ranges::find_if(
      kBlockSizes, [&](int64_t least) { return CeilDiv(count, least) <= CeilDiv(count, size); });
}

}  // namespace

BlockedProduct::BlockedProduct(Contraction contraction, MicroKernel micro_kernel, Target machine)
    : form(std::move(contraction)),
      kernel(std::move(micro_kernel)),
      target(std::move(machine)),
      lanes(kernel.sums.lanes),
      steps(InGroups(form.nest.reduced, kernel.group)),
      left_bytes(SizeOf(form.a.dtype()) * kernel.group),
      right_bytes(SizeOf(form.b.dtype()) * kernel.group),
      result_bytes(SizeOf(form.nest.value.dtype())),
      batch(static_cast<int64_t>(PointsIn(form.batch))),
      rows(static_cast<int64_t>(PointsIn(form.rows))),
      fixed_rows(AsDims(ExtentsOf(form.rows))),
      open_rows(IsOpenEnded(Product(ExtentsOf(form.rows)))),
      line(form.rows.size() > 1 ? AsInteger(form.rows.back().extent).value_or(0) : 0),
      vectors(CeilDiv(TypicalExtent(form.column), lanes)),
      depth(static_cast<int64_t>(PointsIn(steps))),
      run(TypicalExtent(steps.back())),
      constant(PacksAtCompileTime(form.workload, SourceOf(form.b))) {}

std::vector<int64_t> BlockedProduct::BlockSizes() {
  return {std::begin(kBlockSizes), std::end(kBlockSizes)};
}

std::vector<int64_t> BlockedProduct::SliceLengths() const {
  // Slices keep their sums in the output, which needs the sums' type for that. And a last tile that
  // overlaps another, as in a strip, would add their rows' sums twice.
  const bool overlaps = !fixed_rows && !open_rows;
  if (form.nest.value.dtype() != kernel.sums.dtype || overlaps || !form.is_regular())
    return {depth};
  std::set<int64_t> lengths;
  int64_t inner = 1;
  for (auto axis = steps.rbegin(); axis != steps.rend(); ++axis) {
    const int64_t extent = *AsInteger(axis->extent);
    for (int64_t divisor = 1; divisor * divisor <= extent; ++divisor) {
      if (extent % divisor == 0) lengths.insert({inner * divisor, inner * (extent / divisor)});
    }
    inner *= extent;
  }
  // The slices' sums are added in one sequence.
  const int64_t shortest = std::max(std::min(inner, kShortestSlice), CeilDiv(inner, kLongSum));
  return {lengths.lower_bound(shortest), lengths.end()};
}

void BlockedProduct::Legalize(ProductChoices& c) const {
  while (kernel.pairs_rows && !RegisterTile::Fits(kernel, 1, c.vectors, target.registers))
    --c.vectors;
  while (c.rows > 1 && !RegisterTile::Fits(kernel, c.rows, c.vectors, target.registers)) --c.rows;
  const int64_t tiled = c.by_line ? line : rows;
  c.rows = CeilDiv(tiled, CeilDiv(tiled, c.rows));
  const ProductTiling tiling = TilingFor(c);
  c.row_block = LeastEquivalent(c.row_block, c.by_line ? tiling.lines : tiling.tiles);
  c.column_block = LeastEquivalent(c.column_block, tiling.panels);
  if (tiling.row_blocks == 1 || tiling.column_blocks == 1) c.columns_outer = 0;
  if ((c.row_block == 1 && !c.by_line) || c.column_block == 1) c.tiles_inner = 1;
  if (c.tiles_inner == 0 || c.by_line || !constant) c.prefetch = 0;
  if (c.prefetch != 0 || c.vectors == 1 || !constant) c.streams = 0;
  // One tile streams a factor that is read in place, and any others find it in the cache.
  if (form.has_open_depth()) c.look_ahead = tiling.tiles == 1 && form.workload.repeats == 1;
  while (c.unroll > std::min(run, c.slice)) c.unroll /= 2;
  while (run >= kLongRun && c.unroll * c.rows * c.vectors > kLongestBody) c.unroll /= 2;
  c.unroll = std::max(c.unroll, kernel.depth());
}

ProductTiling BlockedProduct::TilingFor(const ProductChoices& c) const {
  const int64_t lines = c.by_line ? rows / line : 1;
  const int64_t tiles = CeilDiv(rows / lines, c.rows);
  const int64_t panels = CeilDiv(vectors, c.vectors);
  return {c,
          lines,
          tiles,
          c.vectors * lanes,
          panels,
          CeilDiv(c.by_line ? lines : tiles, c.row_block),
          CeilDiv(panels, c.column_block)};
}

Panels BlockedProduct::PanelsFor(const ProductChoices& choices) const {
  const Expr& columns = form.column.extent;
  // Only packing can fill up a last vector.
  const bool overlaps =
      !AsInteger(columns) || (form.has_open_depth() && !IsInteger(columns % lanes, 0));
  return {TypicalExtent(form.column), choices.vectors * lanes, overlaps ? columns : Expr(), lanes};
}

void BlockedProduct::Lower(LoopBuilder& loops, const ProductChoices& choices,
                           const Factors& factors) const {
  const ProductTiling tiling = TilingFor(choices);
  const auto split = tiling.by_line ? form.rows.end() - 1 : form.rows.begin();
  const Axes lines(form.rows.begin(), split);
  const Axes tiled(split, form.rows.end());
  // Rows that are counted at run time get tiles as tall as a typical count would.
  const Expr count = Product(ExtentsOf(tiled));
  const RowTiles tiles = AsInteger(count)     ? RowTiles::Balanced(*AsInteger(count), tiling.tiles)
                         : IsOpenEnded(count) ? RowTiles::Halving(count, tiling.rows)
                                              : RowTiles::Equal(count, tiling.rows);
  const Panels panels = PanelsFor(tiling);
  const Expr items = Product(ExtentsOf(form.batch));
  const Slices slices(steps, tiling.slice);
  const bool results_are_far =
      tiling.panels > 1 && form.workload.repeats == 1 &&
      batch * rows * vectors * lanes * SizeOf(form.nest.value.dtype()) > target.l2_bytes / 8;

  const auto product_for = [&](const Expr& item, const Bindings& outer, const Expr& worker) {
    const Bindings others = PointAt(form.batch, item) + outer;
    return PanelProduct{
        .kernel = kernel,
        .left = factors.left(tiled, slices, others),
        .right = factors.right(item * panels.CountAtRunTime()),
        .accumulator = IntoResults(form, tiled, others, slices.count, results_are_far,
                                   factors.correction ? factors.correction(worker) : Correction()),
        .tiles = tiles,
        .panels = panels,
        .slices = slices,
        .unroll = tiling.unroll,
        .tiles_inner = tiling.tiles_inner != 0,
        .prefetching_tiles = tiling.prefetch ? tiling.tiles / tiling.row_blocks : 0,
        .looks_ahead = tiling.look_ahead != 0,
        .main_loop = factors.main_loop};
  };

  Exprs grid = {tiling.by_line ? 1 : items, tiling.row_blocks, tiling.column_blocks};
  if (tiling.columns_outer) std::swap(grid[1], grid[2]);
  // Only a correction limits the threads, to those that it has scratch for.
  loops.Parallel(Product(grid), factors.correction ? target.threads : 0,
                 [&](const Expr& task, const Expr& worker) {
                   Exprs cell = Unravel(task, grid);
                   if (tiling.columns_outer) std::swap(cell[1], cell[2]);
                   const IndexRange its_panels = ShareOf(
                       loops, "panel", cell[2], tiling.column_blocks, panels.CountAtRunTime());
                   const IndexRange block =
                       ShareOf(loops, "row", cell[1], tiling.row_blocks,
                               tiling.by_line ? Product(ExtentsOf(lines)) : tiles.count());
                   if (!tiling.by_line)
                     return product_for(IsInteger(items, 1) ? 0 : cell[0], {}, worker)
                         .Multiply(loops, block, its_panels);
                   loops.For("line", block.begin, block.end, [&](const Expr& index) {
                     loops.For("item", items, [&](const Expr& item) {
                       product_for(item, PointAt(lines, index), worker)
                           .Multiply(loops, {0, tiles.count()}, its_panels);
                     });
                   });
                 });
}

}  // namespace tunesmith
