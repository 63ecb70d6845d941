#pragma once

#include "tests/cuda/stand_in/ptx/program.h"

namespace stand_in::ptx {

// Puts each basic block after all that lead to it, loops aside, and drops those that none does.
// Lanes that have parted then meet again soon if those in the earliest block always go first.
void OrderBlocks(Program& program);

// Turns values into rows. PTX has a register for every result, and a warp's would not fit a cache,
// so those that live within one basic block share rows.
void AssignRows(Program& program);

}  // namespace stand_in::ptx
