#pragma once

#include <optional>

#include "compiler/forms/contraction.h"

namespace tunesmith {

constexpr int kWordBytes = 4;  // Codes are interleaved within so many.

// A dense layer whose constant weights are (code - zero) * scale, with a scale and a zero for each
// block of a column. ops/coded_weights.h says how the codes lie in their bytes.
struct CodedProduct {
  // Its depth is one axis, along which `a` goes. `b` is the first of a column's bytes.
  Contraction product;
  Axis block;
  int64_t block_size;
  int bits;

  Matrices bytes;  // The depth is all of a column's.
  Matrices scales;
  Matrices zeros;  // Their load may be a constant instead.
  // If `a` holds signed bytes, the load of what each row's block is to be multiplied by.
  Expr row_scale;
};

std::optional<CodedProduct> MatchCodedProduct(const Workload& workload);

}  // namespace tunesmith
