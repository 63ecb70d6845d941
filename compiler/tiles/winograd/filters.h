#pragma once

#include "compiler/loops/vectorize.h"
#include "compiler/tiles/winograd/tiling.h"

namespace tunesmith {

// A convolution's weights, packed at compile time in panels of filters. The last panel is filled up
// with the first filters again, so that the guard sees real outputs in every lane.
class PackedFilters {
 public:
  PackedFilters(ProgramBuilder& program, const DenseConvolution& form,
                const WinogradTiling& tiling);

  int buffer() const { return buffer_; }

  // Where a matrix of channels by a panel's filters starts: for one point of the transform, and for
  // one tap as the model has it.
  Expr TransformedAt(const Expr& panel, const Expr& point) const;
  Expr PlainAt(const Expr& panel, const Expr& tap) const;

  // What brings a filter to a norm of 1. It is 0 for a filter of zeros, and NaN for one whose
  // transform would lose some of its weights.
  Expr Scales(const Piece& filters) const { return Read(buffer_, scales_, filters); }
  // A channel's share of those filters' squares.
  Expr Shares(const Piece& channels) const { return Read(buffer_, shares_, channels); }

 private:
  static Expr Read(int buffer, const Expr& start, const Piece& piece) {
    return Load(buffer, DType::kF32, Ramp(start + piece.start, 1, piece.lanes));
  }

  // Within a panel.
  Piece Vector(const Expr& index) const { return {index * tiling_.lanes, tiling_.lanes}; }
  Expr Weights(int packed, const Expr& panel, const Expr& tap, const Expr& channel,
               const Expr& vector) const;

  void CopyAndTransform(LoopBuilder& loops, int source, int packed) const;
  void FindScales(LoopBuilder& loops, int packed) const;
  void FindShares(LoopBuilder& loops, int packed) const;

  const DenseConvolution& form_;
  const WinogradTiling& tiling_;
  int64_t taps_;
  int64_t matrix_;  // In elements, like the next three, which are where the parts start.
  int64_t plain_;
  int64_t scales_;
  int64_t shares_;
  int buffer_;
};

}  // namespace tunesmith
