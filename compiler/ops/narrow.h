#pragma once

#include <string_view>

#include "compiler/expr/narrow_casts.h"
#include "compiler/graph/builder.h"

// Nodes for the types of support/narrow.h. Kernels take those for mere bytes, so an operator that
// does more than move them has to convert them first.
namespace tunesmith {

// Refuses narrow types among an operator's inputs or outputs, unless it is known to handle them.
void ExpectNarrowTypesHandled(std::string_view op, std::string_view side, const Values& values);

// As ONNX and keys spell them, with the usual one first.
std::vector<std::string> RoundingNames();
Narrowing::Rounding RoundingNamed(const std::string& name);

namespace ops {

// Narrow integers as int8 or uint8, and narrow floats as float32. Anything else stays as it is,
// null too. A constant of integers keeps its bytes, and so costs nothing.
ValueRef AsPlain(GraphBuilder& graph, const ValueRef& x);

// A cast of any type to a narrow one.
ValueRef ToNarrow(GraphBuilder& graph, const ValueRef& x, DType dtype, Narrowing narrowing = {});

}  // namespace ops
}  // namespace tunesmith
