#pragma once

#include <vector>

#include "compiler/forms/strips.h"
#include "compiler/tiles/subprogram.h"

namespace tunesmith {

// How a workload is cut into strips. A task takes the strips of some blocks of rows in order, and
// each of its thread's temporaries slides down with them, so that only a block's first strip makes
// rows that another has made.
struct StripTiling {
  int64_t height;  // In rows of the output.
  int64_t blocks;  // Of each item.
  int64_t tasks;
  int threads;
  // The variables that Strips::Restricted was given. A stage takes at most its scale times the
  // height in one run.
  Exprs firsts;
  Exprs counts;
};

// `stages` has the program of each.
void LowerStrips(LoopBuilder& loops, const Strips& form, const StripTiling& tiling,
                 const std::vector<Subprogram>& stages);

}  // namespace tunesmith
