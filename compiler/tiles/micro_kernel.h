#pragma once

#include "compiler/expr/expr.h"

namespace tunesmith {

// One step of a product's depth, for one register of sums. How many elements a step takes, and how
// they are packed into its two factors, is between it and the operands that feed it.
struct MicroKernel {
  Type sums;
  // `left` has one row's factor in every lane, and `right` has each column's in its own.
  Expr (*step)(const Expr& left, const Expr& right, const Expr& sums);
  double instructions = 1;
  int spare_registers = 0;  // That a step needs beside its factors.
};

inline MicroKernel FusedMultiplyAdd(DType dtype, int lanes) { return {{dtype, lanes}, Fma}; }

// For integers, which wrap around.
inline MicroKernel MultiplyThenAdd(DType dtype, int lanes) {
  const auto step = [](const Expr& a, const Expr& b, const Expr& sums) { return sums + a * b; };
  return {{dtype, lanes}, step, 2, 1};
}

}  // namespace tunesmith
