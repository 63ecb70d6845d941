#pragma once

#include <vector>

#include "compiler/graph/graph.h"

namespace tunesmith {

// The steps of a recurrence that is one node, and the nodes that tie its body to them.
struct Steps {
  Expr index;  // A variable.
  Expr length;

  // A state is its first value, and then what the step before made.
  Node State(const ValueRef& first, const ValueRef& state) const;
  // Each step's item of `all`, which has those along its first axis.
  Node Each(const ValueRef& all, bool backwards) const;

  // Joins a body that starts with its states. The first of `results` are their next values, and the
  // others are stacked. The output has them all, one after the other. A sequence that turns out to
  // be empty takes one step, whose results are dropped.
  Node Rolled(std::vector<Node> body, int states, const Values& results) const;
};

}  // namespace tunesmith
