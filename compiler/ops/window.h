#pragma once

#include <string>

#include "compiler/ops/call.h"
#include "compiler/ops/primitive.h"

namespace tunesmith {

// How a convolution or a pool slides over the spatial axes. Each list has an item for each axis.
struct Window {
  Dims kernel;
  Dims strides;
  Dims dilations;
  Exprs pads_before;
  Exprs pads_after;
  std::string auto_pad;

  size_t rank() const { return kernel.size(); }
  int64_t Reach(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }

  Expr Padding(size_t axis) const { return pads_before[axis] + pads_after[axis]; }
  // The length from the start of the first of `count` windows to the end of the last.
  Expr Covered(size_t axis, const Expr& count) const;

  // Divides padding between the two ends of an axis as `auto_pad` says.
  void SplitPadding(size_t axis, const Expr& total);

  // The input coordinates under tap `tap` of the window at `position`.
  Exprs Source(const Exprs& position, const Exprs& tap) const;

  OpAttributes Attributes() const;
};

// Reads `strides`, `dilations`, `pads` and `auto_pad`.
Window ReadWindow(Call& call, const Dims& kernel, size_t rank);
// Reads what Window::Attributes writes.
Window ReadWindow(Invocation& op, const Dims& kernel, size_t rank);

// Works out automatic padding, and returns the size of the output.
Shape SlideOver(GraphBuilder& graph, Window& window, const Shape& input, bool round_up);

// A list attribute with `size` items, none below `least`, which is also the default.
Dims ReadSizes(Call& call, const std::string& name, size_t size, int64_t least);

}  // namespace tunesmith
