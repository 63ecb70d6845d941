#pragma once

#include <optional>

#include "compiler/workload/workload.h"

namespace tunesmith {

// A recurrence whose samples never meet, seen as that of one of them.
struct Recurrence {
  Axis sample;
  Workload workload;  // Its stages and temporaries are one sample's, and have fixed sizes.
};

std::optional<Recurrence> MatchRecurrence(const Workload& workload);

}  // namespace tunesmith
