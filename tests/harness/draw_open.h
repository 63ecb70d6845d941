#pragma once

#include "tests/harness/test_graph.h"

// Operators with open sizes, for use within a property.

namespace tunesmith {

ValueRef DrawOpenDense(TestGraph& graph);
ValueRef DrawLargeOpenDense(TestGraph& graph);
ValueRef DrawOpenAttention(TestGraph& graph);
ValueRef DrawOpenQueriesAndKeys(TestGraph& graph);
ValueRef DrawOpenProduct(TestGraph& graph);
ValueRef DrawOpenConvolution(TestGraph& graph);
ValueRef DrawOpenWinograd(TestGraph& graph);
ValueRef DrawOpenWindow(TestGraph& graph);
ValueRef DrawOpenMobileBlock(TestGraph& graph);

}  // namespace tunesmith
