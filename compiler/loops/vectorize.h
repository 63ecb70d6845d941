#pragma once

#include "compiler/expr/analysis.h"

namespace tunesmith {

// Consecutive points of an axis that one vector covers.
struct Piece {
  Expr start;
  int lanes = 1;
};

// Cuts `count` points from `start` on into whole vectors and, for what is left, a narrower one.
std::vector<Piece> CutIntoVectors(const Expr& start, int64_t count, int lanes);

// The scalar `e` with `variable` running over the lanes of `piece`, and the other variables bound
// by `point`, which may bind some to vectors.
Expr Vectorize(const Expr& e, const Expr& variable, const Piece& piece, const Bindings& point);

}  // namespace tunesmith
