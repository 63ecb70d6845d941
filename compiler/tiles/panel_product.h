#pragma once

#include "compiler/forms/contraction.h"
#include "compiler/tiles/program.h"

namespace tunesmith {

// How a contraction is cut up.
//
// A register tile covers a few rows and a panel, which is a few vectors of columns. `b` is packed
// panel by panel. A task covers a block of tiles by a block of panels, and passes over them once
// for each slice of the depth. Tiles and blocks differ in size by at most one, so there is no thin
// remainder.
//
// Rows that are counted at run time get tiles as tall as a typical count would. The last one is
// filled up by repeating its last row.
struct ContractionTiling {
  int lanes;
  int64_t tiles;  // Along the rows.
  int64_t panel_width;
  int64_t panels;
  int64_t row_blocks;
  int64_t column_blocks;
  int64_t slice;        // Steps of the depth. It is whole inner axes times a divisor of the next.
  bool columns_outer;   // Neighbouring tasks, and so each thread's, share columns and not rows.
  bool tiles_inner;     // A task holds one panel while it runs over the tiles, or the reverse.
  int64_t unroll;       // Of the depth.
  bool prefetch_panel;  // Fetches the next panel from memory while this one is in use.
  // Packs each vector of a panel on its own. Memory serves several streams faster than one.
  bool streams;
  bool prefetch_results;  // Fetches what a tile's epilogue touches while its sums are taken.
};

void LowerContraction(ProgramBuilder& program, const Contraction& contraction,
                      const ContractionTiling& tiling);

}  // namespace tunesmith
