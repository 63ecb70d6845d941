#pragma once

#include <string>

#include "compiler/graph/builder.h"

namespace tunesmith::ops {

// A call of a routine in the runtime. See runtime/routines.h for what each takes.
struct RoutineUse {
  runtime::Routine routine;
  std::string name;
  Values outputs;  // New values.
  Values inputs;
  Exprs sizes;
  Exprs found;  // New variables.
};

// Adds the call. If all that it takes is constant it runs now, and its outputs and what it finds
// come back as constants.
RoutineUse CallRoutine(GraphBuilder& graph, RoutineUse use);

// `x` in the nearest type that routines compute in, and that type as one of their sizes.
ValueRef ForRoutine(GraphBuilder& graph, const ValueRef& x);
Expr ElementCode(const ValueRef& x);

}  // namespace tunesmith::ops
