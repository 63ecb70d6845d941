#pragma once

#include "compiler/tiles/accumulators.h"
#include "compiler/tiles/operands.h"

namespace tunesmith {

// A matrix product in register tiles, each of a few rows by one panel. It knows nothing of where
// its factors come from, of their types, or of where its sums go.
struct PanelProduct {
  MicroKernel kernel;
  LeftOperand left;
  RightOperand right;
  Accumulator accumulator;

  RowTiles tiles;
  Panels panels;
  Slices slices;
  int64_t unroll = 1;       // Of the depth: whole rounds of the kernel's steps.
  bool tiles_inner = true;  // Holds one panel while it runs over the tiles, or the reverse.
  // If not 0, the tiles that use a panel fetch the next between them, and they are at least so
  // many.
  int64_t prefetching_tiles = 0;
  bool looks_ahead =
      false;  // A tile asks for its panel's factors a few steps before it needs them.
  // If given, takes a tile through the whole depth, in place of the kernel's steps.
  using MainLoop = std::function<void(LoopBuilder&, const PanelProduct&, const TileSite&,
                                      const Expr& panel, RegisterTile&)>;
  MainLoop main_loop;

  // Writes one thread's loops over a block, which it passes over once for each slice.
  void Multiply(LoopBuilder& loops, const IndexRange& some_tiles,
                const IndexRange& some_panels) const;
  void Multiply(LoopBuilder& loops) const {
    Multiply(loops, {0, tiles.count()}, {0, panels.count()});
  }
};

}  // namespace tunesmith
