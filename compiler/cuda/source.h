#pragma once

#include <string>
#include <vector>

#include "compiler/loops/kernel.h"

namespace tunesmith {

// A kernel as CUDA C++ that includes nothing, with a function `launch_N` for each of its launches.
struct CudaSource {
  struct Function {
    Expr blocks;  // None at sizes where the kernel branches round it.
    int64_t threads;
    int64_t shared_bytes;
    // Each is a position in this list: the kernel's arguments, its scratch, and its sizes. Or it is
    // the counters of arrivals.
    std::vector<int64_t> parameters;
  };

  std::string text;
  std::vector<Function> functions;
};

CudaSource EmitCuda(const Kernel& kernel);

}  // namespace tunesmith
