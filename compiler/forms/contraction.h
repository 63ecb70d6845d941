#pragma once

#include <optional>

#include "compiler/workload/nest.h"

namespace tunesmith {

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

  bool has_open_depth() const { return !AsDims(ExtentsOf(nest.reduced)); }
  // Whether all is fixed but the rows.
  bool is_regular() const {
    return AsDims(ExtentsOf(batch + nest.reduced + Axes{column})).has_value();
  }
};

// What becomes of a first factor that is padded or has 16 bits: a stage writes it out in full, or
// its load keeps its guard and its type.
enum class FirstFactor : uint8_t { kCopied, kInPlace };

// Takes a workload of one stage.
std::optional<Contraction> MatchContraction(const Workload& workload, FirstFactor first_factor);

}  // namespace tunesmith
