#pragma once

#include "compiler/loops/kernel.h"
#include "support/isa.h"

namespace llvm {
class Module;
}

namespace tunesmith {

constexpr char kEntryName[] = "kernel";

// Adds `kernel` to `module` as the function kEntryName, with one more for each parallel region.
// Returns those of the `offered` features that it uses.
CpuFeatures EmitKernel(const Kernel& kernel, Isa isa, CpuFeatures offered, llvm::Module& module);

}  // namespace tunesmith
