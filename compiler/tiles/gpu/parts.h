#pragma once

#include <functional>

#include "compiler/loops/builder.h"
#include "compiler/workload/stage.h"

namespace tunesmith {

// True in all threads of one of the `count` blocks, which then see what the others have written.
Expr IsLastBlock(LoopBuilder& loops, const Expr& counter, int64_t count, const Expr& thread);

// A launch in which several blocks share the reductions of each tile. They leave their totals in
// scratch memory, and the last to arrive joins them. It does so in a fixed order, so that results
// repeat.
struct SplitLaunch {
  // A thread's totals of one part.
  using Reduce = std::function<Exprs(const Expr& tile, const Expr& part, const Expr& thread)>;
  // Gives those that the thread of the same number had for a part.
  using TotalsOfPart = std::function<Exprs(const Expr& part)>;
  using Finish = std::function<void(const Expr& tile, const Expr& thread, const TotalsOfPart&)>;

  static constexpr int64_t kSharedBytes = 16;

  LoopBuilder::Grid tiles;
  int64_t parts;

  void Write(LoopBuilder& loops, const Reduce& reduce, const Finish& finish) const;
  // For `finish`: the sums of all parts.
  Exprs Sum(LoopBuilder& loops, const TotalsOfPart& totals) const;

  // What Sum and the arrival make a block wait, if each thread has so many words.
  static double JoiningCycles(int64_t parts, int64_t words);
};

}  // namespace tunesmith
