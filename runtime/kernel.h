#pragma once

#include <cstdint>

namespace tunesmith::runtime {

struct KernelCall;

// One of the independent pieces of a parallel region.
using Task = void (*)(const KernelCall* call, int64_t index);

// The argument of every generated kernel. Generated code reads it as an array of pointers.
struct KernelCall {
  void* const* buffers;  // The output, then the inputs.
  const int64_t* sizes;  // The dimensions that are known only at run time.
  void* scratch;
  // Runs `task` for every index below `count`, and returns when all have finished. Unless `workers`
  // is 0, only so many threads take part.
  void (*parallel)(const KernelCall* call, Task task, int64_t count, int64_t workers);
  void* pool;
  int64_t worker = 0;  // The number of the thread that runs a task.
};

using KernelFunction = void (*)(const KernelCall* call);

// Of the arena's buffers, weights and scratch. Kernels run faster for it, but never rely on it.
constexpr int64_t kAlignment = 64;

}  // namespace tunesmith::runtime
