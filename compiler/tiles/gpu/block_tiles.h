#pragma once

#include "compiler/tiles/gpu/product.h"
#include "compiler/tiles/gpu/threads.h"

// How a product is divided among a GPU's blocks, whatever they multiply with.

namespace tunesmith {

// The result, in tiles. Those at its edges may reach past it.
class BlockTiles {
 public:
  struct Tile {
    Bindings batch;
    Expr top;
    Expr left;
  };

  BlockTiles(const GpuProduct& product, int64_t rows, int64_t columns);

  Expr count() const { return Product(grid_); }
  Tile At(LoopBuilder& loops, const Expr& number) const;

  // Takes the sums of some neighbouring columns through the epilogue. `row` and `column` count from
  // the tile's corner, and the second is a multiple of their number.
  void StoreResults(LoopBuilder& loops, const Tile& tile, const Expr& row, const Expr& column,
                    const Expr& sums) const;

 private:
  const GpuProduct& product_;
  int64_t rows_;
  int64_t columns_;
  Exprs grid_;
};

// The depth, in slices that pass through shared memory. Each of `parts` blocks takes as many, so
// the last may reach past the depth.
struct DepthSlices {
  Expr depth;
  int64_t length;
  int64_t parts;

  Expr in_part() const { return CeilDiv(CeilDiv(depth, length), parts); }

  // The values of a sketch's decision about `parts`, and the legal one that is nearest to `wanted`.
  // A part is for filling the GPU, or else for keeping sums within `longest` terms.
  static std::vector<int64_t> PartCounts() { return {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64}; }
  static int64_t PartsNear(int64_t wanted, const GpuProduct& product, int64_t length, double tiles,
                           int64_t longest);
};

// One of a product's factors, as a matrix of its side (the rows or the columns) by the depth.
struct MatrixFactor {
  MatrixFactor(Expr its_load, Axes its_side, Axes its_depth, int64_t most_lanes);

  // The place of `position` on the side, of which a block has `size`. What lies past the side's end
  // gives sums that are never stored, so the last place will do for it.
  Walk::Place PlaceAt(LoopBuilder& loops, const Bindings& batch, const Expr& position, int64_t size,
                      int64_t side_lanes = 1) const;

  // The place's lanes, or else `depth_lanes` along the depth, at `offset` within a slice.
  Expr LoadAt(const Walk::Place& place, const DepthSlices& slices, const Expr& slice,
              const Expr& offset, int64_t depth_lanes = 1) const;

  // The instructions that find and guard one vector.
  double AddressCost() const;

  Expr load;
  Axes side;
  Axes depth;
  bool along_depth;  // Whether that is how its elements lie in memory.
  int64_t lanes;     // That lie side by side in that direction.
};

// The second factor, from a copy that is made at compile time, with zeros up to whole multiples of
// `padding` along its innermost axis. It suits any tiles.
enum class Innermost : bool { kColumns, kDepth };
MatrixFactor PackSecondFactor(ProgramBuilder& program, const GpuProduct& product,
                              Innermost innermost, int64_t padding, int64_t most_lanes);

}  // namespace tunesmith
