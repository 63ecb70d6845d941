#pragma once

#include <string_view>

#include "compiler/pipeline.h"

// Workloads with no model. docs/workloads.md has the grammar, the short forms and the limits.

namespace tunesmith {

// The workload that has this key. Refuses, with the cause, text that is no key, a key that no model
// gives, and one past the limits. The text may come from anybody.
Workload WorkloadOfKey(std::string_view key);

// What a person typed: a key, or a short form of one. `passes` says whether it is for a GPU.
Workload WorkloadOfText(std::string_view text, Passes passes);

}  // namespace tunesmith
