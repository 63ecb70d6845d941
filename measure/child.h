#pragma once

#include <vector>

#include "support/files.h"

namespace tunesmith {

// The argument that makes tune-worker the child of a LocalMeasurer. Those after it are `files`.
constexpr char kChildFlag[] = "--internal-child";

// Gives up access to all but `files`, and greets the parent with an empty message, or with why it
// could not. Then measures the jobs that arrive on standard input, until the parent goes away.
void ServeParent(const std::vector<Path>& files);

}  // namespace tunesmith
