#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/ops/basic.h"
#include "compiler/ops/window.h"

// The tables that say where samples of an image read along one of its axes, and with what weights.

namespace tunesmith {

struct Tap {
  Expr index;
  Expr weight;
};

// A tap as a formula of some elements, the last of which is its number.
struct TapRule {
  OpAttributes attributes;
  std::function<Tap(const Exprs& elements)> formula;

  ValueRef Indices(GraphBuilder& graph, const Values& inputs) const;
  ValueRef Weights(GraphBuilder& graph, const Values& inputs) const;
};

// The two around a position.
TapRule LinearTaps();

// The 1, 2 or 4 around a coordinate from -1 to 1.
TapRule GridTaps(const Expr& size, const std::string& padding, bool corners, int count);
std::vector<std::string> GridPaddings();

// How RoiAlign cuts up its regions along one axis.
struct RoiBins {
  Expr size;  // Of the image.
  int64_t count = 1;
  float scale;
  bool half_pixel;
  bool average;
  int64_t ratio;  // Samples in a bin, or 0 for one at each element.

  ValueRef Widths(GraphBuilder& graph, const ValueRef& starts, const ValueRef& ends) const;
  // Takes a region's start, the width of its bins, the samples in each, and the bin's number.
  TapRule Taps() const;
};

// The coordinate on `axis` under each tap of each window. `shape` is [taps, windows...].
ValueRef WindowPositions(GraphBuilder& graph, const Window& window, int axis, const Shape& shape,
                         DType dtype);

}  // namespace tunesmith
