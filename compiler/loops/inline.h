#pragma once

#include <span>

#include "compiler/expr/analysis.h"
#include "compiler/loops/kernel.h"

namespace tunesmith {

// Where one kernel's buffer lies in another's.
struct Placement {
  int buffer;
  Expr offset = 0;  // In elements.
};

// Statements of one kernel, restated for another.
struct Inlining {
  std::vector<Placement> buffers;
  Bindings sizes;  // Those that the other kernel does not share.

  // The statements will stand within a task or a launch. So their own tasks become loops, and so
  // do the blocks of their launches, whose threads are the `thread` of that launch.
  bool nested = false;
  Expr thread;

  Block Apply(std::span<const Statement> statements) const;
};

// A kernel that runs all of `step` for each point of `steps`, which has at most one axis: on one
// thread, or on a GPU in one block.
Kernel Repeated(Kernel step, const Axes& steps);

}  // namespace tunesmith
