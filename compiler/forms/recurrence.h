#pragma once

#include <optional>
#include <vector>

#include "compiler/workload/workload.h"

namespace tunesmith {

// A recurrence whose samples never meet, seen as that of one of them.
struct Recurrence {
  Axis sample;
  Workload workload;  // Its stages and temporaries are one sample's, and have fixed sizes.
  // Its stages, in lists that share no temporary, as the two directions of a layer do not.
  std::vector<std::vector<Stage>> strands;
};

std::optional<Recurrence> MatchRecurrence(const Workload& workload);

}  // namespace tunesmith
