#pragma once

#include "compiler/expr/size.h"
#include "compiler/workload/nest.h"
#include "support/target.h"

// What the estimates of the GPU's sketches share. The figures are rough ones from NVIDIA's
// documentation, and have not been calibrated on a GPU.

namespace tunesmith {

constexpr int64_t kMaxRegisters = 255;  // Of one thread.
constexpr double kMemoryLatency = 600;

// The blocks that a multiprocessor holds at once, unless their shared memory allows fewer.
// `registers` are those of one thread.
int64_t ResidentBlocks(const GpuModel& gpu, int64_t threads, int64_t registers);

struct LaunchCost {
  double blocks = 1;
  int64_t threads = 0;
  int64_t registers = 40;
  int64_t shared_bytes = 0;
  double issue = 0;    // The cycles that one warp takes from its scheduler.
  double waiting = 0;  // The cycles that it waits for memory, with nothing of its own to do.
  double memory_bytes = 0;
  double cached_bytes = 0;  // What all blocks read through the L2 cache.
};

// A launch is bound by the schedulers, by memory, or by having too few warps to hide its waits.
double LaunchCycles(const GpuModel& gpu, const LaunchCost& cost);

// The instructions to evaluate `e` for `lanes` points along `axis`, where the next thread has the
// next points. A load that scatters over a warp counts many times.
double InstructionsFor(const Expr& e, const Axis& axis, int64_t lanes);

// The bytes that the loads in `e` reach, with each element once for each way to index it.
double BytesReached(const Expr& e, const Axes& axes);

}  // namespace tunesmith
