#pragma once

#include <memory>

#include "compiler/tiles/gpu/attention/shared_matrix.h"

namespace tunesmith {

// A block's factors in shared memory, and a warp's place in them.
struct WarpFactors {
  const SharedMatrix& queries;
  const SharedMatrix& keys;
  const SharedMatrix& values;
  const SharedMatrix& weights;
  Expr first_row;
  Expr first_key;
  Expr lane;
};

// Attention's two products, for one warp and one tile of keys.
class WarpProducts {
 public:
  using ByRow = std::vector<Exprs>;

  // What a thread has of the block's tile.
  struct Share {
    Exprs rows;
    Exprs keys;
    std::vector<Piece> columns;
  };

  virtual ~WarpProducts() = default;

  virtual const Share& share() const = 0;
  // One for each of the thread's keys.
  virtual ByRow Scores() const = 0;
  virtual void SetWeights(const ByRow& weights) = 0;
  // One for each of `count` pieces of its columns. A barrier has to come after the weights.
  virtual ByRow Totals(size_t first, size_t count) const = 0;
};

std::unique_ptr<WarpProducts> InRegisterTiles(LoopBuilder& loops, const AttentionTiling& tiling,
                                              const AttentionLayout& layout,
                                              const WarpFactors& factors);
std::unique_ptr<WarpProducts> OnTensorCores(LoopBuilder& loops, const AttentionTiling& tiling,
                                            const AttentionLayout& layout,
                                            const WarpFactors& factors);

}  // namespace tunesmith
