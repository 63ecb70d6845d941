#pragma once

#include <optional>

#include "compiler/workload/nest.h"

namespace tunesmith {

// A chain of two products around a softmax, with no temporary left. For each item and row:
//
//   score[key]    = the sum over the depth of queries * keys
//   share[key]    = the softmax, along the keys, of logit(score[key])
//   total[column] = the sum over the keys of weight(share[key]) * values
//
// Masks and scales, however they are spelled, are part of the logit and the weight.
struct Attention {
  Workload workload;  // Without its temporaries.
  Axes items;
  Axis row;  // All that share an item's keys and values: the queries of a group of heads.
  Axis key;
  Axis depth;  // Fixed, as are the columns.
  Axis column;

  Expr queries;  // Loads.
  Expr keys;
  Expr values;

  Expr score;  // A variable.
  Expr logit;
  Expr share;  // A variable.
  Expr weight;
  // Whether a row has weights that may not be its shares. It depends on no key, but perhaps on the
  // variable that says whether the shares are NaN, as they are where all keys are masked.
  Expr reweighs;
  Expr undefined;
  Nest result;
};

std::optional<Attention> MatchAttention(const Workload& workload);

}  // namespace tunesmith
