#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/cuda/stream.h"
#include "support/tensor.h"

namespace tunesmith {

// A matrix product, or a convolution that keeps the image's size but for its stride. Neither has a
// bias or an activation, so no side gains from fusing them.
struct GpuLayer {
  Tensor input;    // [rows, depth], or [batch, height, width, channels].
  Tensor weights;  // [depth, columns], or [filters, channels of a group, height, width].
  Tensor output;   // Ours, in the order of the input.
  int stride = 1;

  bool is_product() const { return input.dims().size() == 2; }
};

// One way in which cuBLAS or cuDNN can compute a layer.
struct Peer {
  using Order = std::vector<int>;  // The layer's axes, in the order that the library takes them.

  std::string name;
  Order activations;
  Order weights;
  // Puts one run on the stream. Fails with Status::kUnavailable if the library refuses.
  std::function<void(const void* input, const void* weights, void* output)> issue;
};

// The layouts and algorithms that the libraries offer, all with sums in float32 and no TF32. They
// are loaded now, and what they make lasts until the process ends.
std::vector<Peer> PeersFor(const GpuLayer& layer, const runtime::GpuStream& stream,
                           const runtime::GpuMemory& workspace);

// Makes a graph of what `issue` puts on the stream, and returns a function that launches it. A
// library's kernels can get into a graph only by capture, which does no harm with one thread.
std::function<bool()> Capture(runtime::GpuStream& stream, const std::function<void()>& issue);

}  // namespace tunesmith
