#pragma once

#include <optional>
#include <string_view>

#include "support/target.h"

namespace tunesmith {

// The architecture with a name such as "sm_90", "sm90", "90" or "9.0", if there is one. One that is
// newer than all that are known here is taken to be like the newest.
std::optional<GpuModel> GpuNamed(std::string_view name);

}  // namespace tunesmith
