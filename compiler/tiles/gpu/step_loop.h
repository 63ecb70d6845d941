#pragma once

#include "compiler/tiles/gpu/costs.h"
#include "compiler/tiles/gpu/threads.h"

namespace tunesmith {

// Has one block take some stages of a recurrence through all its steps. The temporaries are in
// shared memory, under their own numbers. Teams run along the rows of the weights, which stay in L1
// if they fit.
class StepLoop {
 public:
  struct Options {
    int64_t threads;
    int64_t lanes;
    int64_t team;  // At most a warp.
    int64_t unroll;
  };

  StepLoop(const Workload& workload, const std::vector<Stage>& stages);

  // The options with no more of each than these stages can use.
  Options Fit(Options options) const;
  LaunchCost CostOfBlock(const Options& options) const;
  void Lower(LoopBuilder& loops, const Options& options, const Expr& thread,
             const Bindings& known) const;

 private:
  Axis step_;
  int first_temporary_;
  std::vector<Nest> nests_;
  std::vector<bool> barriers_;  // Before each nest.
  double most_points_ = 1;
  double depth_ = 1;
  int64_t widest_ = 1;
};

}  // namespace tunesmith
