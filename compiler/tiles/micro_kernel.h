#pragma once

#include <span>
#include <vector>

#include "compiler/expr/expr.h"

namespace tunesmith {

// How one register of sums gets through a product's depth. How elements are packed into its factors
// is between it and the operands that feed it.
struct MicroKernel {
  // `left` has one row's factors in every lane, and `right` has each column's in its own.
  using Factors = std::span<const Expr>;
  struct Step {
    int depth;  // The factors that it takes from each side.
    Expr (*add)(Factors left, Factors right, const Expr& sums);
  };

  Type sums;
  std::vector<Step> steps;  // They repeat along the depth. The first is the deepest.
  double instructions = 1;  // For each factor, on the busiest pipes.
  int spare_registers = 0;  // That a step needs beside its factors.
  double broadcast = 0;     // What spreading a left factor over the lanes takes of those pipes.
  double unpacking = 0;     // And what getting a vector of right factors ready does.
  // So many neighbours along the depth make one factor, which then travels as int32.
  int group = 1;
  // It takes this off each left element. The right operand has to make up for that.
  int left_offset = 0;
  // A step takes the factors of two rows at once, and each register two columns of both.
  bool pairs_rows = false;

  int64_t depth() const;  // Of one round of the steps.
};

MicroKernel FusedMultiplyAdd(DType dtype, int lanes);

// For integers, which wrap around.
MicroKernel MultiplyThenAdd(DType dtype, int lanes);

// Unsigned bytes on the left, and signed ones on the right. No sum saturates in any of these.
MicroKernel ByteDots(int lanes);
// Arm's I8MM, which does twice as much in an instruction.
MicroKernel ByteMatrices();
// For a processor that multiplies only signed bytes.
MicroKernel SignedByteDots(int lanes);
// Adds pairs of products in 16 bits first, which takes right factors within this bound.
constexpr int64_t kSmallBytes = 64;
MicroKernel SmallByteDots(int lanes);

// Of int16, into which any byte fits.
MicroKernel ShortDots(int lanes);

MicroKernel Bfloat16Dots(int lanes);

// Of every four products, two come from one multiplication and two additions:
//
//   (a0 + b1) * (a1 + b0) = a0 * b0 + a1 * b1 + a0 * a1 + b0 * b1
//
// The sums are left with the last two terms, of which one belongs to the row and one to the column.
MicroKernel PairedMultiplyAdd(int lanes);

}  // namespace tunesmith
