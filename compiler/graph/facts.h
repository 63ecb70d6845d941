#pragma once

#include <memory>
#include <optional>

#include "compiler/graph/graph.h"

namespace tunesmith {

struct Sequence;

// What is known of a value only while a model is imported. No pass sees it.
struct ImportFacts {
  Exprs elements;  // Of a small tensor, in terms of sizes. Undefined where unknown, or else empty.
  std::optional<Tensor> example;  // What the user's file gives for a small input.
  ValueRef narrow;     // The 16-bit floats that this holds as float32. Stages read those.
  ValueRef unrounded;  // The float32 result that these 16-bit floats store. Operators read that.
  ValueRef unpadded;   // If this is that tensor with zeros around it, starting at `padding`.
  Dims padding;
  std::shared_ptr<const Sequence> sequence;  // If this is no tensor. It never reaches a node.
};

const ImportFacts& FactsOf(const ValueRef& value);
ImportFacts& Note(const ValueRef& value);

// An element in row-major order, or an undefined expression if only a run can tell.
Expr KnownElement(const ValueRef& value, int64_t position);

// The 16-bit floats that `value` was widened from, or else itself.
const ValueRef& AsStored(const ValueRef& value);

// Ends the import of a graph, but not of its bodies.
void ForgetFacts(Graph& graph);

}  // namespace tunesmith
