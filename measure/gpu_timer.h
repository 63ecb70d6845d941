#pragma once

#include <functional>

#include "runtime/cuda/stream.h"

namespace tunesmith {

// Times a kernel as it runs inside a model: in a graph, straight after another kernel, on
// activations that are in the L2 cache, and on weights that are there only if all the model's fit.
//
// One launch would show mostly the cost of starting it, so a graph repeats the kernel. A cache
// cannot be emptied between two repeats, so each reads a copy of the weights of its own.
class GpuTimer {
 public:
  // Puts work on the stream. False, with the runtime's last error set, on failure.
  using Issue = std::function<bool()>;

  struct Series {
    int repeats = 1;
    int copies = 1;  // Of the weights.

    // Which one a repeat reads. They count from 1, as the first copy is the warm-up's.
    int CopyFor(int repeat) const { return repeat % copies; }
  };

  // The GPU has been entered, and the stream is open.
  GpuTimer(const runtime::Gpu& gpu, runtime::GpuStream& stream);

  // The seconds of one run, its launch included. That is enough to plan by.
  double TimeRoughly(const Issue& run);

  Series Plan(double rough_seconds, int64_t weight_bytes, int64_t model_bytes) const;

  // The seconds of each repeat. `warm_up` is one run, and `repeats` a graph of the series.
  double Time(const Series& series, const Issue& warm_up, const Issue& repeats);

 private:
  runtime::GpuStream& stream_;
  int64_t l2_bytes_;
  runtime::GpuMemory filler_;
  runtime::GpuGraph read_filler_;
};

// Fails with Status::kUnavailable, and the runtime's last error, unless `succeeded`.
void ExpectOfGpu(bool succeeded);

}  // namespace tunesmith
