#pragma once

#include <optional>
#include <string>

#include "support/target.h"

namespace tunesmith {

// This machine's processor: "znver3".
std::string HostCpu();

// The target for a processor, a level or an alias of one, in lower case and with hyphens.
std::optional<Target> CpuTarget(std::string cpu);

}  // namespace tunesmith
