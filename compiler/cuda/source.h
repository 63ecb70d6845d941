#pragma once

#include <string>
#include <vector>

#include "compiler/loops/kernel.h"

namespace tunesmith {

// A kernel as CUDA C++ that includes nothing, with a function `launch_N` for each of its launches.
struct CudaSource {
  struct Function {
    int64_t blocks;
    int64_t threads;
    int64_t shared_bytes;
    // Each is a position in this list: the kernel's arguments, its scratch, and its sizes.
    std::vector<int64_t> parameters;
  };

  std::string text;
  std::vector<Function> functions;
};

CudaSource EmitCuda(const Kernel& kernel);

}  // namespace tunesmith
