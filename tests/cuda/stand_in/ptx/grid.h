#pragma once

#include "tests/cuda/stand_in/ptx/warp.h"

namespace stand_in::ptx {

// Runs one block at a time, and in it one warp at a time, each as far as the next barrier. So a
// warp sees another's write only if a barrier makes sure of it, or if that warp happens to come
// first, which going `backwards` undoes.
//
// A fault, or a barrier or an instruction for whole warps that some threads miss, ends the launch
// with an error, and is described on stderr.
Status Run(const Launch& launch, Counts& counts);

}  // namespace stand_in::ptx
