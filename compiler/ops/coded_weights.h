#pragma once

#include "compiler/graph/builder.h"

namespace tunesmith::ops {

// A constant matrix whose weights are (code - zero) * scale. Each of its columns is cut into blocks
// along the depth, which have a scale and a zero each.
struct CodedWeights {
  // uint8 [columns, blocks, bytes]. Of the codes in four bytes, the first four have the lowest bits
  // of each, and so on: a shift and a mask give four neighbours.
  ValueRef codes;
  int bits;
  int64_t depth;    // It may end within the last block.
  ValueRef scales;  // [columns, blocks]
  ValueRef zeros;   // Likewise, or one for all.
};

// Whether blocks of that size fill whole groups of four bytes.
inline bool FitsWords(int64_t block_size, int bits) { return block_size * bits % 32 == 0; }

// `fill` writes a column's codes, one to a byte, over zeros.
ValueRef PackCodes(int64_t columns, int64_t blocks, int64_t block_size, int bits,
                   const std::function<void(int64_t column, std::span<uint8_t> codes)>& fill);

// [..., depth] by the weights. With `in_bytes`, each block of a row is first rounded to signed
// bytes.
ValueRef MultiplyCoded(GraphBuilder& graph, const ValueRef& x, const CodedWeights& weights,
                       bool in_bytes);

// The columns that checked `indices` name, as [..., depth].
ValueRef GatherCoded(GraphBuilder& graph, const CodedWeights& weights, const ValueRef& indices);

}  // namespace tunesmith::ops
