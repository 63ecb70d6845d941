#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/isa.h"

// Names this machine's processor as LLVM does, but without LLVM. `tune` and `tune-worker` both ask
// here, so a machine's records have one name whichever program made them.

namespace tunesmith {

struct Processor {
  std::string_view name;
  Isa isa;
  CpuFeatures extras = 0;  // The features that its level lacks.
};

// Those that can be told by name. Any other goes by the level of its instruction set.
std::vector<Processor> KnownProcessors();

// "x86-64-v3": any processor with the instruction set.
std::string_view LevelName(Isa isa);

// Whether a target is "cuda", or one of that kind.
inline bool NamesGpu(std::string_view target) {
  return target == "cuda" || target.starts_with("cuda:");
}

// Of a target that is a level, such as "cpu:x86-64-v3".
std::optional<Isa> LevelOf(std::string_view target);

// Of a target that is a level or a known processor.
std::optional<Isa> IsaOfProcessor(std::string_view target);

// Whether a processor with `isa` runs code for `wanted`.
bool Covers(Isa isa, Isa wanted);

// "znver3". `best` is the widest instruction set that works here, and `features` work beside it. A
// virtual machine may hide parts of the processor that it names, and then its level is the name.
std::string_view HostProcessor(Isa best, CpuFeatures features);

// "AMD EPYC 7763 64-Core Processor"
std::string HostDeviceModel();

}  // namespace tunesmith
