#pragma once

#include <string>

#include "compiler/loops/kernel.h"
#include "support/job.h"
#include "support/target.h"

namespace tunesmith {

// Compiles a kernel of launches into a GPU image. If `listing` is not null, it receives the CUDA
// C++, and the assembler's report as a comment. Safe to call from several threads.
MachineCode GenerateGpuCode(const Kernel& kernel, const Target& target,
                            std::string* listing = nullptr);

}  // namespace tunesmith
