#pragma once

#include "compiler/tiles/gpu/block_tiles.h"

namespace tunesmith {

// How a product is divided among blocks, warps and threads. All but `parts` are powers of two.
struct GemmTiling {
  int64_t thread_rows;
  int64_t thread_columns;
  int64_t lane_columns;  // A warp's threads stand in so many columns.
  int64_t warp_rows;     // A block's warps stand in so many rows and columns.
  int64_t warp_columns;
  int64_t depth;  // Of the slices that pass through shared memory.
  int64_t parts;  // Blocks that share one tile's depth.
  int64_t registers;

  // Conflicts between banks are ruled out from these sizes on.
  static constexpr int64_t kLeastSide = 16;
  static constexpr int64_t kLeastDepth = 8;
  static constexpr int64_t kPadding = 4;
  static constexpr int64_t kLanes = 4;

  int64_t threads() const { return kWarpSize * warp_rows * warp_columns; }
  int64_t lane_rows() const { return kWarpSize / lane_columns; }
  int64_t rows() const { return warp_rows * lane_rows() * thread_rows; }
  int64_t columns() const { return warp_columns * lane_columns * thread_columns; }
  int64_t shared_elements() const { return 2 * depth * (rows() + columns() + 2 * kPadding); }
};

void LowerGemm(ProgramBuilder& program, const GpuProduct& product, const GemmTiling& tiling);

}  // namespace tunesmith
