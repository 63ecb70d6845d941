#pragma once

#include "compiler/forms/dense_convolution.h"
#include "compiler/tiles/program.h"
#include "compiler/tiles/winograd/toom_cook.h"

namespace tunesmith {

// How a convolution by Winograd's method is cut up.
//
// A patch is the pixels that one transform yields. A register tile covers a few patches and a
// panel of filters, at one point of the transform. A block of tiles has its inputs transformed,
// and then, panel by panel, its products taken and transformed back, all within the cache.
// Last, the patches that the guard doubts are convolved directly. Bytes need no guard: they
// become factors of int16, whose sums are exact.
struct WinogradTiling {
  std::array<const ToomCook*, 2> transforms;  // For each slide.
  DType factors;
  int lanes;
  int threads;
  // For a convolution with open sizes these three are typical, and give the sizes of tiles and
  // blocks.
  int64_t patches;
  int64_t tiles;
  int64_t blocks;
  int64_t panel_width;
  int64_t panels;
  // The fewest panels that hold whole groups of the convolution, which the guard watches together.
  // Without groups, all are one bundle.
  int64_t bundles;
  // Transforms all the inputs first, so that tasks can divide the weights among them as well.
  bool shares_inputs;
  int64_t unroll;
  bool prefetches;
  bool looks_ahead;
  double error_growth;  // Of the transforms and the sum over the channels together.

  int64_t points() const { return int64_t{transforms[0]->points()} * transforms[1]->points(); }
  Expr BundleOf(const Expr& panel) const { return bundles == 1 ? 0 : panel / (panels / bundles); }
  int group() const { return 4 / SizeOf(factors); }  // Of channels, in a lane.
  int64_t vectors() const { return panel_width / lanes; }
  int64_t tasks() const { return int64_t{4} * threads; }  // For work that divides freely.
};

// For each axis of the pixels, how many patches there are along it.
Exprs PatchGrid(const DenseConvolution& form, const WinogradTiling& tiling);
inline Expr PatchCount(const DenseConvolution& form, const WinogradTiling& tiling) {
  return Product(PatchGrid(form, tiling));
}

Program LowerWinograd(const DenseConvolution& convolution, const WinogradTiling& tiling);

}  // namespace tunesmith
