#pragma once

#include "compiler/graph/builder.h"

// The ranges of the element types, and the way between integers and floats.
namespace tunesmith {

// Of a float type: its largest finite number, and its largest under `bound`.
double LargestOf(DType dtype);
double LargestBelow(double bound, DType dtype);

// Whether a * b is finite in float32 or float64, and loses no digits to underflow.
bool ProductFits(double a, double b, DType dtype);

namespace ops {

// Integers as floats that have room for their digits, and floats as they are.
ValueRef ToReal(GraphBuilder& graph, const ValueRef& x);

// The nearest numbers of `dtype`, where a cast to an integer would truncate and wrap.
ValueRef ToNearest(GraphBuilder& graph, const ValueRef& x, DType dtype);

}  // namespace ops
}  // namespace tunesmith
