#pragma once

#include <functional>
#include <vector>

#include "compiler/forms/contraction.h"
#include "compiler/tiles/panel_product.h"
#include "support/target.h"

namespace tunesmith {

struct ProductChoices {
  int64_t rows;  // Of a register tile.
  int64_t vectors;
  int64_t row_block;     // The tiles of a task,
  int64_t column_block;  // and its panels. Tasks differ in size by at most one of each.
  int64_t slice;
  int64_t columns_outer;  // Neighbouring tasks, and so each thread's, share columns and not rows.
  int64_t tiles_inner;
  int64_t unroll;
  int64_t prefetch;    // Fetches the next panel from memory while this one is in use.
  int64_t look_ahead;  // Fetches each step's factors from the second cache into the first.
  int64_t streams;
  // Tiles stay within a line of an image, so that their rows share an address, and a task takes
  // all the groups of a line before the next.
  int64_t by_line;
};

// The choices, and the counts that follow from them.
struct ProductTiling : ProductChoices {
  int64_t lines;  // All the rows are one, unless the product goes by line.
  int64_t tiles;  // Of a line.
  int64_t panel_width;
  int64_t panels;
  int64_t row_blocks;
  int64_t column_blocks;
};

// A contraction as panel products, whose blocks are parallel tasks.
struct BlockedProduct {
  BlockedProduct(Contraction contraction, MicroKernel micro_kernel, Target machine);

  // What the choices of these names may be.
  static std::vector<int64_t> BlockSizes();
  std::vector<int64_t> SliceLengths() const;

  void Legalize(ProductChoices& choices) const;
  ProductTiling TilingFor(const ProductChoices& choices) const;
  Panels PanelsFor(const ProductChoices& choices) const;

  struct Factors {
    std::function<LeftOperand(const Axes& rows, const Slices& slices, const Bindings& others)> left;
    // The panels from any one on, counted through the whole batch.
    std::function<RightOperand(const Expr& first_panel)> right;
    // If given: what a thread makes of a tile's totals before the epilogue.
    std::function<Correction(const Expr& worker)> correction;
    PanelProduct::MainLoop main_loop;
  };
  void Lower(LoopBuilder& loops, const ProductChoices& choices, const Factors& factors) const;

  Contraction form;
  MicroKernel kernel;
  Target target;

  int lanes;
  Axes steps;  // The depth, in the kernel's factors. So are the counts below.
  // Of one factor from each side, and of one result.
  double left_bytes;
  double right_bytes;
  double result_bytes;
  // Counts that only a run can tell are the typical ones.
  int64_t batch;
  int64_t rows;
  bool fixed_rows;
  bool open_rows;   // They may be any number, as those of a strip may not.
  int64_t line;     // The innermost of several axes of rows, if it is fixed. Otherwise 0.
  int64_t vectors;  // Across all columns.
  int64_t depth;
  int64_t run;    // The innermost axis of the depth.
  bool constant;  // The second factor.
};

}  // namespace tunesmith
