#pragma once

#include "compiler/graph/graph.h"
#include "compiler/workload/workload.h"
#include "support/key.h"

namespace tunesmith {

// An axis of one element has no meaningful stride, so it must not tell two workloads apart.
Exprs CanonicalStrides(const Value& value);

TensorType TypeOf(const Value& value);

// What a node's records are stored under.
WorkloadKey KeyOf(const Node& node, const Numerics& numerics = {});

// What the kernel for a node with stages has to compute.
Workload WorkloadOf(const Node& node);

}  // namespace tunesmith
