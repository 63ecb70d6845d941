#pragma once

#include "compiler/loops/vectorize.h"
#include "compiler/tiles/packed_panels.h"
#include "compiler/tiles/winograd/tiling.h"

namespace tunesmith {

// A convolution's weights, packed at compile time in panels of filters. The last panel is filled up
// with the first filters again, so that the guard sees real outputs in every lane. Of bytes, which
// have no guard, it holds only the transform.
class PackedFilters {
 public:
  // Filters of a panel that read the same channels. Without groups, that is all of them.
  struct Run {
    Expr first;  // Within the panel.
    int64_t width;
    int lanes;
    Expr channel;  // Their first, within the panel's bundle.
  };

  PackedFilters(ProgramBuilder& program, const DenseConvolution& form,
                const WinogradTiling& tiling);

  void ForRuns(LoopBuilder& loops, const Expr& panel,
               const std::function<void(const Run&)>& body) const;

  // A matrix of the channels by some of a panel's filters, for one point of the transform. The next
  // point's follows as if it were the next panel.
  RightOperand Transformed(const Expr& panel, const Expr& point, const Run& run) const;
  // A matrix of the taps and channels by those filters, as the model has them.
  RightOperand Plain(const Expr& panel, const Run& run) const;

  // What brings a filter to a norm of 1. It is 0 for a filter of zeros, and NaN for one whose
  // transform would lose some of its weights.
  Expr Scales(const Piece& filters) const { return Read(plain_.buffer, scales_, filters); }
  // A channel's share of the squares of those filters that read it.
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
  int64_t matrices_;  // Of a panel, once it is transformed.
  // The parts of one buffer.
  PackedPanels transformed_;
  PackedPanels plain_;
  int64_t scales_;
  int64_t shares_;
};

}  // namespace tunesmith
