#pragma once

#include <unordered_map>
#include <utility>

#include "compiler/expr/analysis.h"

namespace tunesmith {

// What holds for every value that a 64-bit integer expression takes.
struct IndexFacts {
  Interval range = {INT64_MIN, INT64_MAX};
  int64_t divisor = 1;  // A power of two.

  bool may_wrap() const { return range.min == INT64_MIN && range.max == INT64_MAX; }
  bool fits_32_bits() const { return range.min > INT32_MIN && range.max <= INT32_MAX; }
};

// Derives the facts of scalar expressions from those of their variables.
class IndexAnalysis {
 public:
  // Comes before any expression that holds the variable. A size brings its own range.
  void Assume(const Expr& variable, const IndexFacts& facts);

  IndexFacts Of(const Expr& e);

 private:
  IndexFacts Derive(const Expr& e);

  // The expression is kept, so that its address is not used again.
  std::unordered_map<const ExprNode*, std::pair<Expr, IndexFacts>> known_;
};

}  // namespace tunesmith
