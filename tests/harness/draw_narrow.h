#pragma once

#include "tests/harness/draw_models.h"

// Operators in low precision, as draw_models.h has them in floats. Each gives float32.

namespace tunesmith {

ValueRef DrawByteMatMul(TestGraph& graph);
ValueRef DrawByteConv(TestGraph& graph);
ValueRef DrawByteSlidingConv(TestGraph& graph);
ValueRef DrawByteDepthwise(TestGraph& graph);
ValueRef DrawBytePool(TestGraph& graph);
ValueRef DrawCodedMatMul(TestGraph& graph);
ValueRef DrawNarrowWeightConv(TestGraph& graph);
ValueRef DrawBfloat16Product(TestGraph& graph);

}  // namespace tunesmith
