#pragma once

#include <cstdint>

#include "runtime/list.h"

namespace tunesmith::runtime {

constexpr int64_t kMaxGpuParameters = 512;

// One workload's kernel for a GPU. This struct starts a block of bytes that holds its lists.
struct GpuImage {
  // Number N runs the function `launch_N`.
  struct Launch {
    int64_t blocks;
    int64_t threads;
    int64_t shared_bytes;
    List<int64_t> parameters;  // Positions among the call's addresses, then its sizes.
  };

  int64_t sm;
  int64_t host_isa;  // Of the code that comes with it in a job: the reference and the packings.
  List<Launch> launches;
  List<char> cubin;
  List<char> ptx;  // Terminated. The driver compiles it for GPUs that are later than the cubin.

  template <typename T>
  View<T> operator[](List<T> list) const {
    return {this, list};
  }
};

}  // namespace tunesmith::runtime
