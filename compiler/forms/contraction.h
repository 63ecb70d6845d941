#pragma once

#include <optional>

#include "compiler/workload/nest.h"

namespace tunesmith {

// A matrix of the depth by the columns, for each item of a batch.
struct Matrices {
  Expr load;
  Axes batch;
  Axes depth;
  Axis column;
};

// A stage seen as a batch of matrix products: total[batch, row, column] is the sum over the depth
// of a[batch, row, depth] * b[batch, depth, column]. Dense layers, batched products and
// convolutions of any rank differ only in how many axes make up each of these.
struct Contraction {
  Workload workload;
  std::optional<Nest> copy;  // Of the first factor, into a temporary that `a` then reads.
  Nest nest;
  Expr a;  // Loads.
  Expr b;
  Axes batch;
  Axes rows;
  Axis column;
  // The depth is nest.reduced. If it is open, it is one axis, and `b` has its columns side by side.

  Matrices second() const { return {b, batch, nest.reduced, column}; }
  bool has_open_depth() const { return !AsDims(ExtentsOf(nest.reduced)); }
  // Whether all is fixed but the rows.
  bool is_regular() const {
    return AsDims(ExtentsOf(batch + nest.reduced + Axes{column})).has_value();
  }
};

// Takes a workload of one stage. The loads keep their guards and their types.
std::optional<Contraction> MatchContraction(const Workload& workload);

// The same product with a first factor of `dtype` that has no guard, and whose innermost depth lies
// side by side in whole groups. Where the model's is not like that, it reads a copy, and then a
// last group may reach past the depth.
std::optional<Contraction> WithPlainFirstFactor(const Contraction& form, DType dtype, int group);

}  // namespace tunesmith
