#pragma once

#include "compiler/loops/vectorize.h"
#include "compiler/tiles/packed_panels.h"
#include "compiler/tiles/paired/layer.h"

namespace tunesmith {

// A paired layer's weights, scaled and packed at compile time, with what is known of each column.
class PairedWeights {
 public:
  PairedWeights(ProgramBuilder& program, const PairedLayer& layer, const Panels& panels, int lanes,
                bool streams);

  RightOperand From(const Expr& first_panel) const { return packed_.From(first_panel); }

  Expr Scaled(const Expr& panel, const Expr& step, const Expr& vector) const {
    return Read(0, {packed_.Locate(panel, step, vector), packed_.lanes});
  }

  // What the kernel leaves in a column's sums that does not belong there. NaN if it cannot be
  // balanced.
  Expr Surplus(const Piece& columns) const { return Read(surplus_, columns); }
  Expr Unscale(const Piece& columns) const { return Read(unscale_, columns); }
  // The most that the terms of any column's surplus come to, as the root of their squares.
  Expr Spread() const { return Read(spread_, {0}); }
  Expr Signs(const Expr& block) const {
    return Read(signs_, {block * PairedLayer::kQuarter, PairedLayer::kQuarter});
  }

 private:
  Expr Read(int64_t start, const Piece& piece) const {
    return Load(packed_.buffer, DType::kF32, Ramp(piece.start + start, 1, piece.lanes));
  }
  void PackColumns(LoopBuilder& loops, int source, int packed, const Expr& vector) const;

  const PairedLayer& layer_;
  // The parts of one buffer.
  PackedPanels packed_;
  int64_t surplus_;
  int64_t unscale_;
  int64_t spread_;
  int64_t signs_;
};

}  // namespace tunesmith
