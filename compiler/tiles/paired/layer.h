#pragma once

#include <optional>

#include "compiler/forms/dense_layer.h"

namespace tunesmith {

// A dense layer, set out for PairedMultiplyAdd.
//
// That adds factors of one side to those of the other, so both have to be of a size: each row and
// each column is scaled by a power of two, to a norm near 1. And each pair's first factors get a
// sign that is as good as random, so that the terms which do not belong cancel as they come.
//
// Of each block of the depth, the first quarter is paired with the second.
struct PairedLayer {
  static constexpr int kQuarter = kDenseBlock / 4;

  // Nothing if the output's rows are not evenly spaced.
  static std::optional<PairedLayer> Of(const Contraction& layer);

  Contraction original;
  // Its depth runs in the order of the kernel's steps. Its first factor is a temporary, whose order
  // is up to the tiling.
  Contraction scaled;
  Expr rows;
  int64_t depth;
  int64_t columns;
};

// What is known of some rows or columns, as vectors or as scalars.
struct Balance {
  // Of their sums of squares, and whether they are all zeros.
  Balance(const Expr& squares, const Expr& is_zero);

  Expr scale;
  Expr unscale;   // 0 for zeros, whose results so come out exact.
  Expr in_range;  // Otherwise the scale does not balance them.
};

// 1 or -1, for a vector of int32 positions in the depth.
Expr SignsAt(const Expr& positions);

}  // namespace tunesmith
