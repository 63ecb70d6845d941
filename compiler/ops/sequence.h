#pragma once

#include "compiler/graph/builder.h"

namespace tunesmith {

// Sequences exist only while a model is imported. Most are lists that are known then. One whose
// length only a run can tell is a tensor, so its items need to have one shape.
struct Sequence {
  Values items;
  ValueRef stacked;  // In place of the items.
};

ValueRef NewSequence(DType dtype, Sequence sequence);

// The items along a new first axis. Null for an empty list, whose items have no known rank.
ValueRef Stacked(GraphBuilder& graph, const Sequence& sequence);

// A stack with no items, to stand where `stack` does.
ValueRef EmptyStackLike(const ValueRef& stack);

}  // namespace tunesmith
