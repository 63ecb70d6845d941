#pragma once

#include "compiler/tiles/gpu/threads.h"
#include "support/target.h"

namespace tunesmith {

// Lowers any nest to a launch in which a team of threads has each point, or vector of points.
// Neighbouring threads read neighbouring elements: along the reduction, or across the points.
class ThreadNest {
 public:
  struct Options {
    int64_t threads = 128;  // In a block.
    int64_t lanes = 4;
    int64_t team = 1;
    int64_t parts = 1;  // Blocks that share a reduction.
    int64_t unroll = 4;
  };

  ThreadNest(Nest nest, const GpuModel& gpu);

  // The options with no more of each than this nest can use. The other two methods do this too.
  Options Fit(Options options) const;
  double EstimateCycles(Options options) const;
  void Lower(LoopBuilder& loops, Options options) const;

 private:
  struct TermLoad {
    int64_t stride_bytes;  // From one lane to the next.
    bool is_common;        // To the points of a block.
  };

  Nest nest_;
  GpuModel gpu_;
  bool along_reduction_ = false;
  int64_t widest_ = 1;
  double points_ = 0;
  double terms_ = 0;
  double bytes_ = 0;
  std::vector<TermLoad> term_loads_;
  double term_instructions_[2] = {};  // For one lane, and for each further one.
  double value_instructions_[2] = {};
};

}  // namespace tunesmith
