#pragma once

#include <optional>
#include <string_view>

#include "proto/protocol.h"

namespace tunesmith {

// The number of the GPU that a worker's --target and --device ask for, if they ask for one.
std::optional<int> ChooseGpu(std::string_view target, std::optional<int> device);

// What this machine offers under a worker's --target and --threads.
Hardware DescribeHardware(std::string_view target, std::optional<int> gpu,
                          std::optional<int> threads);

}  // namespace tunesmith
