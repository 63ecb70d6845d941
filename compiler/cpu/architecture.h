#pragma once

#include <string>

#include "support/target.h"

namespace llvm {
class Target;
}

namespace tunesmith {

// An instruction set in LLVM's terms.
struct Architecture {
  const llvm::Target* backend;
  std::string triple;
  std::string baseline_cpu;  // Has the instruction set, and nothing more.
};

Architecture ArchitectureOf(Isa isa);

// "+f16c". Empty for a feature that no processor of the instruction set has.
std::string FeatureString(Isa isa, CpuFeatures features);

// LLVM's name for a target's processor, or for its GPU's host.
std::string CpuName(const Target& target);

}  // namespace tunesmith
