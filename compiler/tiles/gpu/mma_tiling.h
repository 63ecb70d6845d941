#pragma once

#include "compiler/tiles/gpu/block_tiles.h"
#include "compiler/tiles/gpu/tensor_core.h"

namespace tunesmith {

// How a product on tensor cores is divided. All but `stages` and `parts` are powers of two.
struct MmaTiling {
  int64_t warp_height;  // Of a warp's tile.
  int64_t warp_width;
  int64_t warp_rows;  // A block's warps stand in so many rows and columns.
  int64_t warp_columns;
  int64_t steps;   // Of the tensor core, in a slice of the depth.
  int64_t stages;  // The slices that shared memory holds. All but one are on their way.
  int64_t parts;   // Blocks that share one tile's depth.

  static constexpr int64_t kLeastSide = 16;

  int64_t threads() const { return kWarpSize * warp_rows * warp_columns; }
  int64_t rows() const { return warp_rows * warp_height; }
  int64_t columns() const { return warp_columns * warp_width; }
  int64_t chunks() const { return steps * TensorCore::kDepthBytes / SwizzledRows::kChunkBytes; }
  int64_t slice_bytes() const { return (rows() + columns()) * steps * TensorCore::kDepthBytes; }
};

// The elements in a chunk of shared memory.
inline int64_t ChunkLanes(const TensorCore& core) { return core.depth() / 2; }

// Whether a factor goes to shared memory with no help from registers.
bool IsCopiedAsItIs(const MatrixFactor& factor, DType taken_as);

// `resident` blocks have to fit a multiprocessor.
void LowerMma(ProgramBuilder& program, const GpuProduct& product, const TensorCore& core,
              const MmaTiling& tiling, int64_t resident);

}  // namespace tunesmith
