#pragma once

#include "compiler/loops/vectorize.h"
#include "compiler/tiles/winograd/tiling.h"

namespace tunesmith {

// Where one patch lies in the input and in the output. The last along a slide may hang over.
class Patch {
 public:
  Patch(LoopBuilder& loops, const DenseConvolution& form, const WinogradTiling& tiling,
        const Expr& number);

  // As the type of the factors. The padding goes on past its end.
  Expr InputAt(const Expr& row, const Expr& column, const Piece& channels) const;

  // Whether the output has this row of the patch, and this column.
  Expr HasRow(const Expr& row) const;
  Expr HasColumn(const Expr& column) const;

  // Writes a pixel's results, given their sums.
  void Store(const Expr& row, const Expr& column, const Piece& filters, const Expr& sums) const;

 private:
  Bindings PixelAt(const Expr& row, const Expr& column) const;
  Expr IsInside(int slide, const Expr& position) const;
  bool HangsOver(int slide) const;

  LoopBuilder& loops_;
  const DenseConvolution& form_;
  const WinogradTiling& tiling_;
  // Of its first pixel.
  Bindings others_;
  std::array<Expr, 2> positions_ = {0, 0};
};

}  // namespace tunesmith
