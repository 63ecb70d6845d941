#pragma once

#include <optional>

#include "compiler/workload/nest.h"

namespace tunesmith {

// A workload such as softmax or layer normalisation, seen as independent rows: some reductions
// along each, and then a value for each of its elements. No temporary is left.
struct RowProgram {
  struct Statistic {
    Reducer reducer;
    Expr term;
    Expr total;  // A variable.
    Expr value;
    Expr variable;  // Stands for the value in what follows.
  };

  Axes rows;
  Axes within;  // Ends with the output's innermost axis.
  std::vector<Statistic> statistics;
  Nest result;
};

std::optional<RowProgram> MatchRows(const Workload& workload);

}  // namespace tunesmith
