#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/files.h"

namespace tunesmith {

// The argument that makes tune-worker the child of a LocalMeasurer. Then come the number of its
// GPU, or -1, and `files`.
constexpr char kChildFlag[] = "--internal-child";

// A child's first message starts with one of these, and goes on with the reason.
enum class Greeting : char { kReady = 'r', kUnconfined = 'u', kNoGpu = 'g' };

// Gives up access to all but `files` and the GPU, and greets the parent. Then measures the jobs
// that arrive on standard input, until the parent goes away.
void ServeParent(std::optional<int> gpu, const std::vector<Path>& files);

}  // namespace tunesmith
