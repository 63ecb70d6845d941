#pragma once

#include "compiler/tiles/gpu/product.h"
#include "compiler/tiles/gpu/threads.h"

namespace tunesmith {

struct TeamTiling {
  int64_t threads;  // In a block.
  int64_t team;
  int64_t columns;  // Of a team.
  int64_t unroll;
};

// A product in which a team of threads runs along the depth of a few columns, for all the rows
// together. The second factor is constant.
void LowerTeamProduct(ProgramBuilder& program, const GpuProduct& form, const Walk& depth,
                      const TeamTiling& tiling);

}  // namespace tunesmith
