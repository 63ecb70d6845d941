#pragma once

#include "tests/cuda/stand_in/module.h"
#include "tests/cuda/stand_in/status.h"

namespace stand_in {

struct Grid {
  const Function* function;
  Thread* thread;                        // Its module's.
  const unsigned long long* parameters;  // With host addresses.
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  bool backwards;
};

// Runs one thread at a time, each as far as it can get: to a barrier, or to a shuffle until the
// rest of its warp is there. So a thread sees another's write only if a barrier makes sure of it,
// or if that thread happens to come first, which going `backwards` undoes.
//
// A fault, or a barrier or shuffle that some threads miss, ends the launch with an error. Only one
// grid may run at a time.
Status Run(const Grid& grid);

}  // namespace stand_in
