#pragma once

#include "compiler/loops/vectorize.h"
#include "compiler/tiles/operands.h"
#include "compiler/tiles/winograd/tiling.h"

namespace tunesmith {

// A convolution's weights, packed at compile time in panels of filters. The last panel is filled up
// with the first filters again, so that the guard sees real outputs in every lane.
class PackedFilters {
 public:
  PackedFilters(ProgramBuilder& program, const DenseConvolution& form,
                const WinogradTiling& tiling);

  // Matrices of the channels by a panel's filters, one for each point of the transform. The next
  // point's follows as if it were the next panel.
  RightOperand Transformed(const Expr& panel, const Expr& point) const {
    return transformed_.From(panel * tiling_.points() + point);
  }
  // A matrix of the taps and channels by a panel's filters, as the model has them.
  RightOperand Plain(const Expr& panel) const { return plain_.From(panel); }

  // What brings a filter to a norm of 1. It is 0 for a filter of zeros, and NaN for one whose
  // transform would lose some of its weights.
  Expr Scales(const Piece& filters) const { return Read(plain_.buffer, scales_, filters); }
  // A channel's share of those filters' squares.
  Expr Shares(const Piece& channels) const { return Read(plain_.buffer, shares_, channels); }

 private:
  static Expr Read(int buffer, const Expr& start, const Piece& piece) {
    return Load(buffer, DType::kF32, Ramp(start + piece.start, 1, piece.lanes));
  }

  Piece Vector(const Expr& index) const { return {index * tiling_.lanes, tiling_.lanes}; }
  Expr PlainAt(const Expr& panel, const Expr& tap, const Expr& channel, const Expr& vector) const;
  Expr Weights(int packed, const Expr& panel, const Expr& tap, const Expr& channel,
               const Expr& vector) const;

  void CopyAndTransform(LoopBuilder& loops, int source, int packed) const;
  void FindScales(LoopBuilder& loops, int packed) const;
  void FindShares(LoopBuilder& loops, int packed) const;

  const DenseConvolution& form_;
  const WinogradTiling& tiling_;
  int64_t taps_;
  // The parts of one buffer.
  PackedPanels transformed_;
  PackedPanels plain_;
  int64_t scales_;
  int64_t shares_;
};

}  // namespace tunesmith
