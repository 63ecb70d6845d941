#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/loops/builder.h"

namespace tunesmith {

// Winograd's F(outputs, taps): a short one-dimensional filter with one multiplication for each of
// outputs + taps - 1 points, where the direct way takes outputs * taps.
//
//   result * surplus = output * ((filter * weights) . (input * data))
struct ToomCook {
  using Matrix = std::vector<std::vector<double>>;
  static constexpr int kMaxPoints = 10;

  static constexpr int kMaxWholePoints = 6;

  // It takes from 4 to kMaxPoints points, or is F(1, 1). A `whole` one has matrices of integers.
  ToomCook(int outputs, int taps, bool whole = false);

  // For a stride of 2, the even taps meet only even inputs, and the odd only odd ones. Each of
  // these phases has a transform of its own. Nothing if one has too few points, or all too many.
  static std::optional<ToomCook> For(int outputs, int taps, int stride, bool whole);

  int points() const { return static_cast<int>(input.size()); }
  // The row of `filter` that a point is multiplied by. A phase of one tap has one for all its
  // points.
  Expr FilterOf(const Expr& point) const { return Min(point, filters() - 1); }
  int filters() const { return static_cast<int>(filter.size()); }
  int outputs() const { return static_cast<int>(output.size()); }

  // How many times the direct way's rounding error it has, on random data.
  double ErrorGrowth() const;

  Matrix input;
  Matrix filter;
  Matrix output;
  int64_t surplus = 1;
};

// The most that a matrix can multiply magnitudes by.
double GainOf(const ToomCook::Matrix& matrix);

// `matrix` times `values`. The points come in opposite pairs, and so do the rows or the columns,
// which halves the arithmetic.
Exprs Transform(LoopBuilder& loops, ToomCook::Matrix matrix, Exprs values);

}  // namespace tunesmith
