#pragma once

#include <string>

namespace tunesmith {

struct CompiledCuda {
  std::string cubin;
  std::string ptx;
  std::string log;  // With each function's registers and spills.
};

// Compiles for one architecture, with the NVRTC that is found at run time. It needs no GPU, and is
// safe to call from several threads.
CompiledCuda CompileCuda(const std::string& source, int sm);

// Fails with Status::kUnavailable unless NVRTC is there and knows the architecture.
void ExpectNvrtcFor(int sm);

std::string NvrtcVersion();  // "13.0"

}  // namespace tunesmith
