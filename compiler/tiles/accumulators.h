#pragma once

#include <functional>

#include "compiler/forms/contraction.h"
#include "compiler/loops/vectorize.h"
#include "compiler/tiles/register_tile.h"

namespace tunesmith {

// Where a register tile is in its product.
struct TileSite {
  Expr slice;
  Exprs rows;
  std::vector<Piece> columns;
};

// What becomes of a register tile's sums over one slice of the depth.
struct Accumulator {
  std::function<void(LoopBuilder&, const TileSite&, const RegisterTile&)> take;
  // If given, runs before the sums are taken, to ask memory for what `take` will touch.
  std::function<void(LoopBuilder&, const TileSite&)> prefetch;
};

// Turns what a micro-kernel has left in a tile into the sums of the products, row by row.
using Correction = std::function<void(LoopBuilder&, const TileSite&, std::vector<Exprs>& totals)>;

// Passes the totals through the epilogue, at one point of the axes other than `rows`. Between
// slices the output holds the sums so far, so with several it needs their type, and no row may be
// repeated.
Accumulator IntoResults(const Contraction& form, const Axes& rows, const Bindings& item,
                        int64_t slices, bool prefetches, const Correction& correct = {});

// Stores the sums of the only slice, as a matrix from `start` on.
Accumulator IntoScratch(int buffer, const Expr& start, int64_t row_stride);

}  // namespace tunesmith
