#pragma once

#include <string>
#include <vector>

#include "client/flags/options.h"

namespace tunesmith {

// The shared flags that give these options. The cache tells libraries apart by them, so they must
// hold all that changes one.
std::vector<std::string> FlagsOf(const ModelOptions& model);

}  // namespace tunesmith
