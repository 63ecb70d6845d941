#pragma once

#include <string>

#include "compiler/graph/graph.h"
#include "compiler/workload/workload.h"

namespace tunesmith {

// "f32[1,64,56,56]:nhwc". A row-major layout goes unsaid, and an unusual one shows its strides.
std::string TypeText(const Value& value);

// The text that a node's records are stored under. It holds no names and no weight values.
std::string KeyOf(const Node& node);

// What the kernel for a node with stages has to compute.
Workload WorkloadOf(const Node& node);

}  // namespace tunesmith
