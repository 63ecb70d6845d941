#pragma once

#include <cstdint>

#include "runtime/list.h"

namespace tunesmith::runtime {

constexpr int64_t kMaxGpuParameters = 512;
// A stream has so many 32-bit counters, with which the blocks of a launch find the last to arrive.
// They are zero between launches.
constexpr int64_t kArrivalCounters = 4096;

// One workload's kernel for a GPU. This struct starts a block of bytes that holds its lists.
struct GpuImage {
  // Part of a formula, in postfix order.
  struct Term {
    enum class Kind : int64_t { kConstant, kSize, kArithmetic };
    static constexpr int kMostPending = 64;

    Kind kind;
    int64_t what;  // A value, a position among the call's sizes, or an Arithmetic.
  };

  // Number N runs the function `launch_N`.
  struct Launch {
    static constexpr int64_t kArrivals = -1;

    List<Term> blocks;  // With none, it is left out.
    int64_t threads;
    int64_t shared_bytes;
    List<int64_t>
        parameters;  // Positions among the call's addresses, then its sizes; or kArrivals.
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

  // False, with the last error set, if a grid cannot have so many.
  bool CountBlocks(const Launch& launch, const int64_t* sizes, int64_t& blocks) const;
};

}  // namespace tunesmith::runtime
