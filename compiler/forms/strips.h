#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/expr/size.h"
#include "compiler/workload/workload.h"

namespace tunesmith {

// A workload seen as independent items, such as images or heads, each of which is made row by row.
// A few rows of its output then need only a few rows of each temporary.
struct Strips {
  // A stage's rows for the output's row `r` are `span` from `scale * r + shift` on.
  struct Member {
    Axis row;
    int64_t scale = 1;
    int64_t shift = 0;
    int64_t span = 1;
    Bindings item;  // Its axes that tell items apart, in terms of those below.
    // Of what it writes, as a strip of one item lies in memory.
    Exprs strides;
    Expr row_elements = 0;

    // The rows that it shares with the next row of the output.
    int64_t overlap() const { return std::max<int64_t>(0, span - scale); }
    int64_t RowsFor(int64_t height) const { return scale * (height - 1) + span; }
  };

  Workload workload;
  Axes items;
  std::vector<Member> members;  // One for each stage.

  const Expr& rows() const { return members.back().row.extent; }
  int64_t typical_rows() const { return static_cast<int64_t>(PointsIn({members.back().row})); }
  // Of the temporaries, typically, for so many rows of the output.
  int64_t BytesFor(int64_t height) const;

  // The workload for one item, in which each stage has its count of rows from its first on. Indices
  // stay those of the whole, and a temporary has the strides of a strip.
  Workload Restricted(const Exprs& firsts, const Exprs& counts) const;
};

std::optional<Strips> MatchStrips(const Workload& workload);

}  // namespace tunesmith
