#pragma once

#include "compiler/forms/attention.h"
#include "compiler/tiles/gpu/tensor_core.h"

namespace tunesmith {

// A block has some rows of one item, and takes their keys a tile at a time. Its warps divide the
// rows and the tile's keys, and so do a warp's threads.
struct AttentionTiling {
  int64_t tensor_cores;
  int64_t thread_rows;
  int64_t thread_keys;
  int64_t lanes;  // The threads that share a row. They divide its keys, and then its columns.
  int64_t row_warps;
  int64_t key_warps;
  int64_t parts;  // Blocks that share the keys, where there would be too few blocks otherwise.

  int64_t warp_rows() const { return thread_rows * (kWarpSize / lanes); }
  int64_t warp_keys() const { return thread_keys * lanes; }
  int64_t rows() const { return row_warps * warp_rows(); }
  int64_t keys() const { return key_warps * warp_keys(); }
  int64_t threads() const { return row_warps * key_warps * kWarpSize; }
};

// A matrix in shared memory. Its rows are an odd number of 16 bytes apart, so that any eight in a
// row cover all the banks.
struct SharedShape {
  DType dtype;
  int64_t rows;
  int64_t width;

  int64_t pitch() const;
  int64_t bytes() const { return rows * pitch() * SizeOf(dtype); }
};

// The instructions for the two products.
struct AttentionCores {
  TensorCore scoring;
  TensorCore weighing;
  // Whether weights of 16 bits are too coarse for the result, so that what they lose is multiplied
  // too.
  bool splits_weights;
};
std::optional<AttentionCores> TensorCoresFor(const Attention& form, const GpuModel& gpu);

// What follows from a tiling.
struct AttentionLayout {
  AttentionLayout(const Attention& form, const GpuModel& gpu, const AttentionTiling& tiling);

  int64_t shared_bytes() const;

  std::optional<AttentionCores> cores;
  int vector;              // The columns that a thread has side by side.
  int64_t pieces_at_once;  // Of those, in the second product. More would take too many registers.
  SharedShape queries;
  SharedShape keys;
  SharedShape values;
  SharedShape weights;  // Tensor cores keep them in registers.
  SharedShape
      partials;  // For each warp of a row. In the end they take the keys' and values' place.
};

// The blocks of a launch, and whether they are to share the keys.
struct AttentionGrid {
  AttentionGrid(const Attention& form, const GpuModel& gpu, const AttentionTiling& tiling);

  Expr row_tiles;
  Expr key_tiles;
  Expr tiles;  // Of rows, in all items.
  Expr splits;
  Expr parts;
};

}  // namespace tunesmith
