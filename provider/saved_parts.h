#pragma once

#include <vector>

#include "cache/find_library.h"

namespace tunesmith::provider {

// Writes the models that were compiled, and a script `tune.sh` that tunes exactly those.
void SaveParts(const std::vector<cache::Request>& requests, const Path& folder);

}  // namespace tunesmith::provider
