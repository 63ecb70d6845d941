#pragma once

#include <optional>
#include <string>

#include "compiler/pipeline.h"

namespace tunesmith {

// How the workload that is rebuilt from the text of this one's key differs from it, if it does.
// Alignments and the names of variables do not count.
std::optional<std::string> DifferenceFromItsKey(const Workload& workload);

}  // namespace tunesmith
