#pragma once

#include "compiler/ops/call.h"

namespace tunesmith::ml {

// For each item of `x`, the weights of the leaves that it reaches, summed over a node's trees, as
// [items, columns]. The names of the leaves' attributes start with `stem`.
struct Votes {
  ValueRef sums;
  int64_t trees;
};
Votes WalkForest(Call& call, const ValueRef& x, const std::string& stem, int64_t columns);

}  // namespace tunesmith::ml
