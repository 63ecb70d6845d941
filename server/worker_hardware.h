#pragma once

#include <optional>
#include <string_view>

#include "proto/protocol.h"

namespace tunesmith {

// What this machine offers under a worker's --target and --threads.
Hardware DescribeHardware(std::string_view target, std::optional<int> threads);

}  // namespace tunesmith
