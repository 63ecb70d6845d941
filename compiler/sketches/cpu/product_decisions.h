#pragma once

#include <algorithm>

#include "compiler/sketches/decisions.h"
#include "compiler/tiles/blocked_product.h"

namespace tunesmith {

inline Decisions<ProductChoices> DecisionsOf(const BlockedProduct& product) {
  using C = ProductChoices;
  constexpr int64_t kMaxVectors = 8;
  return {{"rows", &C::rows, UpTo(std::min(RegisterTile::kMaxRows, product.rows))},
          {"vectors", &C::vectors, UpTo(std::min(kMaxVectors, product.vectors)), product.constant},
          {"row_block", &C::row_block, BlockedProduct::BlockSizes()},
          {"column_block", &C::column_block, BlockedProduct::BlockSizes()},
          {"slice", &C::slice, product.SliceLengths()},
          {"columns_outer", &C::columns_outer, {0, 1}},
          {"tiles_inner", &C::tiles_inner, {0, 1}},
          {"unroll", &C::unroll, PowersOfTwo(product.kernel.depth(), 8)},
          {"prefetch", &C::prefetch, {0, 1}},
          {"look_ahead", &C::look_ahead, {0, 1}},
          {"streams", &C::streams, {0, 1}, product.constant},
          {"by_line", &C::by_line, product.line > 0 ? ChoiceList{0, 1} : ChoiceList{0}}};
}

}  // namespace tunesmith
