#pragma once

#include "compiler/tiles/winograd/filters.h"

namespace tunesmith {

// Finds, as a convolution runs, the results of Winograd's method that cannot be trusted.
//
// A direct convolution's rounding error follows the inputs in one window. Winograd's is larger, and
// follows all the inputs of a patch. So a patch's inputs, weighted as the filters read them, give
// the least size that its sums must have. Any one sum may be small by chance, but it is a doubt if
//
//  - all of a pixel's sums in a panel are: its window misses an outlier, or the filters cancel;
//  - a filter's sums vary by less over the whole output: it, or its bias, cancels an offset; or
//  - the largest result is, since the epilogue cuts the sums down and leaves their errors.
//
// An input that is not finite fails the first test, and such a weight the second.
class ErrorGuard {
 public:
  // Shows the guard the vectors of several pixels.
  using Show = std::function<void(const Piece& piece, const Exprs& pixels)>;
  using Transformer = std::function<void(const Show& show)>;
  // Runs the transform of one row of a patch's outputs.
  using WatchRow = std::function<void(const Transformer& transform)>;

  // The constructor and CheckFilters write code for the top of the kernel.
  ErrorGuard(LoopBuilder& loops, const DenseConvolution& form, const WinogradTiling& tiling,
             const PackedFilters& filters);

  // `transform` shows each input of the patch and the bundle once, by channels.
  void WatchInputs(const Expr& patch, const Expr& bundle, const Transformer& transform) const;

  // Each row's transform shows all its pixels at once, by whole vectors of filters.
  void WatchOutputs(const Expr& patch, const Expr& panel, const Expr& worker,
                    const std::function<void(const WatchRow&)>& transform) const;

  // After all the outputs have been watched.
  void CheckFilters() const;

  // After that. An item is a patch in a panel, and they are numbered panel by panel.
  Expr Doubts(const Expr& item) const { return Load(doubts_, DType::kBool, item); }

 private:
  Expr ExtremesAt(const Expr& worker, const Expr& which, const Piece& filters) const;
  Expr Extreme(const Expr& worker, const Expr& which, const Piece& filters) const;
  void Widen(const Expr& worker, const Piece& filters, const Exprs& lows, const Exprs& highs) const;
  Expr LargestResult() const;
  Expr Limit(const Expr& bundle, const Expr& patch) const;
  void CheckVector(const Expr& vector, const Expr& highest, const Expr& ceiling) const;

  LoopBuilder& loops_;
  const DenseConvolution& form_;
  const WinogradTiling& tiling_;
  const PackedFilters& filters_;
  Expr patches_;
  int64_t extremes_row_;
  // Buffers.
  int limits_;    // [bundle, patch]: the square of the least size, for a filter of norm 1.
  int extremes_;  // [thread, least or greatest, filter]
  int doubts_;    // [panel, patch]
};

}  // namespace tunesmith
