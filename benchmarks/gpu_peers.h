#pragma once

#include "benchmarks/layers.h"
#include "measure/gpu_bench.h"

namespace tunesmith {

// The median seconds of a layer under cuBLAS, if it is a matrix product, or else cuDNN, in strict
// float32 and timed as a candidate is. Each gets its best layout and algorithm. Fails with
// Status::kUnavailable if the library cannot be loaded or run.
double TimePeer(const Layer& layer, const runtime::Gpu& gpu, GpuBench& bench);

inline const char* PeerOf(const Layer& layer) { return layer.taps == 1 ? "cuBLAS" : "cuDNN"; }

}  // namespace tunesmith
