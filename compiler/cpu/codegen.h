#pragma once

#include <string>

#include "compiler/loops/kernel.h"
#include "support/job.h"
#include "support/target.h"

namespace tunesmith {

// Compiles a kernel with LLVM. If `listing` is not null, it receives the optimised LLVM IR. Safe to
// call from several threads. `scratch_bytes` is zero where it depends on run-time sizes.
MachineCode GenerateCode(const Kernel& kernel, const Target& target,
                         std::string* listing = nullptr);

std::string LlvmVersion();

}  // namespace tunesmith
