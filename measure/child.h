#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/files.h"

namespace tunesmith {

// The arguments that make tune-worker the child of a LocalMeasurer, for other people's code and for
// the user's own. Then come the number of its GPU, or -1, and `files`.
constexpr char kChildFlag[] = "--internal-child";
constexpr char kTrustingChildFlag[] = "--internal-trusting-child";

// A child's first message starts with one of these, and goes on with the reason.
enum class Greeting : char { kReady = 'r', kUnconfined = 'u', kNoGpu = 'g' };

// Gives up access to all but `files` and the GPU, and greets the parent. Then measures the jobs
// that arrive on standard input, until the parent goes away. Confinement might get in the way of a
// GPU's driver, so there a `trusting` child does without.
void ServeParent(bool trusting, std::optional<int> gpu, const std::vector<Path>& files);

}  // namespace tunesmith
