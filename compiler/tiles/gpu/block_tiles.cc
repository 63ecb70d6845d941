#include "compiler/tiles/gpu/block_tiles.h"

#include "compiler/tiles/blocking.h"
#include "compiler/tiles/vector_nest.h"
#include "support/arithmetic.h"

namespace tunesmith {

BlockTiles::BlockTiles(const GpuProduct& product, int64_t rows, int64_t columns)
    : product_(product),
      rows_(rows),
      columns_(columns),
      grid_{Product(ExtentsOf(product.batch)), CeilDiv(Product(ExtentsOf(product.rows)), rows),
            CeilDiv(product.column.extent, columns)} {}

BlockTiles::Tile BlockTiles::At(LoopBuilder& loops, const Expr& number) const {
  const Exprs at = Unravel(number, grid_);
  return {Walk(product_.batch, 1).At(loops, at[0]).point, loops.Let("top", at[1] * rows_),
          loops.Let("left", at[2] * columns_)};
}

void BlockTiles::StoreResults(LoopBuilder& loops, const Tile& tile, const Expr& row,
                              const Expr& column, const Expr& sums) const {
  const Walk rows(product_.rows, 1);
  const auto width = static_cast<int>(Walk({product_.column}, sums.lanes()).lanes());
  for (int lane = 0; lane < sums.lanes(); lane += width) {
    const Piece piece{tile.left + column + lane, width};
    const Expr inside = And(IsInside(tile.top + row, rows.count(), rows_),
                            IsInside(piece.start, product_.column.extent, columns_));
    loops.If(inside, [&] {
      tunesmith::StoreResults(loops, product_.nest, product_.column.variable, piece,
                              tile.batch + rows.At(loops, tile.top + row).point,
                              Lanes(sums, lane, width));
    });
  }
}

// No part may be empty, or have a lone slice.
int64_t DepthSlices::PartsNear(int64_t wanted, const GpuProduct& product, int64_t length,
                               double tiles, int64_t longest) {
  const int64_t slices = CeilDiv(product.depth, length);
  int64_t chosen = 1;
  for (const int64_t parts : PartCounts()) {
    const bool needed = product.depth > chosen * longest;
    const bool useful = parts <= wanted && parts < slices &&
                        (parts - 1) * CeilDiv(slices, parts) < slices &&
                        tiles * static_cast<double>(parts) <= 32 * product.gpu.multiprocessors;
    if (needed || useful) chosen = parts;
  }
  return chosen;
}

MatrixFactor::MatrixFactor(Expr its_load, Axes its_side, Axes its_depth, int64_t most_lanes)
    : load(std::move(its_load)), side(std::move(its_side)), depth(std::move(its_depth)) {
  const auto is_dense = [&](const Axes& axes) {
    return !axes.empty() && FixedStrideOf(load.arg(0), axes.back().variable) == 1;
  };
  along_depth = is_dense(depth) || !is_dense(side);
  const Axes& along = along_depth ? depth : side;
  lanes = is_dense(along) ? Walk(along, most_lanes).lanes() : 1;
}

Walk::Place MatrixFactor::PlaceAt(LoopBuilder& loops, const Bindings& batch, const Expr& position,
                                  int64_t size, int64_t side_lanes) const {
  const Walk walk(side, side_lanes);
  const bool whole = IsInteger(Product(ExtentsOf(side)) % size, 0);
  const Expr vector = position / side_lanes;
  Walk::Place place = walk.At(loops, whole ? vector : Min(vector, walk.count() - 1));
  place.point = batch + place.point;
  return place;
}

Expr MatrixFactor::LoadAt(const Walk::Place& place, const DepthSlices& slices, const Expr& slice,
                          const Expr& offset, int64_t depth_lanes) const {
  const Expr position = slice * slices.length + offset;
  const Expr inside = IsInside(position, slices.depth, slices.length * slices.parts);
  const Expr guarded = FilledUnless(inside, load);
  Exprs extents = ExtentsOf(depth);
  Exprs indices = Unravel(position, extents);
  // Where no slice straddles the innermost axis, the divisions are the same for all threads.
  if (IsInteger(extents.back() % slices.length, 0)) {
    extents.back() = extents.back() / slices.length;
    indices = Unravel(slice, extents);
    indices.back() = indices.back() * slices.length + offset;
  }
  const Bindings point = Bind(VariablesOf(depth), indices);
  if (depth_lanes == 1) return place(guarded, point);
  return Vectorize(guarded, depth.back().variable, {indices.back(), static_cast<int>(depth_lanes)},
                   point + place.point);
}

double MatrixFactor::AddressCost() const {
  return 4 + 5 * static_cast<double>(depth.size() - 1) + 5 * IsGuarded(load);
}

MatrixFactor PackSecondFactor(ProgramBuilder& program, const GpuProduct& product,
                              Innermost innermost, int64_t padding, int64_t most_lanes) {
  const bool deep = innermost == Innermost::kDepth;
  const Axis depth{Variable("k"), RoundUp(product.depth, deep ? padding : 1)};
  const Axis column{product.column.variable, RoundUp(product.columns, deep ? 1 : padding)};
  const Expr inside =
      And(Less(depth.variable, product.depth), Less(column.variable, product.columns));
  const Expr load = Substitute(product.b, PointAt(product.nest.reduced, depth.variable));
  const Axes order = product.batch + (deep ? Axes{column, depth} : Axes{depth, column});
  return {PackDensely(program, order, FilledUnless(inside, load)), {column}, {depth}, most_lanes};
}

}  // namespace tunesmith
