#pragma once

#include "compiler/tiles/operands.h"
#include "compiler/tiles/program.h"

namespace tunesmith {

// Panels that follow each other in a buffer, each a matrix of the depth by a whole panel's columns.
// Places, the depth and sizes count factors, of `group` elements each.
struct PackedPanels {
  int buffer;
  DType dtype;
  int lanes;
  int64_t width;
  int64_t depth;
  // Keeps each vector of a panel on its own. Memory serves several streams faster than one.
  bool streams = false;
  Expr start = 0;
  DType read_as = DType::kF32;
  int group = 1;
  // If not 0, the last step holds each column's sum times this, as int32.
  int left_offset = 0;

  Expr Locate(const Expr& panel, const Expr& step, const Expr& vector) const;
  int64_t PanelSize() const;

  // The panels from `first` on.
  RightOperand From(const Expr& first) const;
};

// The depth in steps of `group` elements along its innermost axis.
Axes InGroups(Axes depth, int group);

// Packs a factor item by item of the batch, as the fields of `layout` from `lanes` on say, but for
// its width and depth. Last panels and last groups are filled up with zeros.
PackedPanels PackPanels(ProgramBuilder& program, const Matrices& factor, const Panels& panels,
                        PackedPanels layout);

}  // namespace tunesmith
