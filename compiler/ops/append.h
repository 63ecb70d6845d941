#pragma once

#include "compiler/graph/builder.h"

namespace tunesmith::ops {

// `stack` with one more item along its first axis.
ValueRef Append(GraphBuilder& graph, const ValueRef& stack, const ValueRef& item);

// Finds the stacks that a loop carries and only appends to, in branches and inner loops too. Each
// then stays in one buffer, so that an append costs no more than its item.
void AppendInPlace(Node& loop);

}  // namespace tunesmith::ops
