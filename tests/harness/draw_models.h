#pragma once

#include <functional>
#include <string>

#include "compiler/sketches/space.h"
#include "tests/harness/test_graph.h"

// The one list of workloads that every back end is held to: operators at odd shapes, types and
// layouts. All are for use within a property.

namespace tunesmith {

using DrawOperator = ValueRef (*)(TestGraph&);

ValueRef DrawMatMul(TestGraph& graph);
ValueRef DrawSmallBatch(TestGraph& graph);
ValueRef DrawConv(TestGraph& graph);
ValueRef DrawSlidingConv(TestGraph& graph);
ValueRef DrawStridedOrGroupedConv(TestGraph& graph);
ValueRef DrawIntegerMatMul(TestGraph& graph);
ValueRef DrawConvTranspose(TestGraph& graph);
ValueRef DrawDepthwise(TestGraph& graph);
ValueRef DrawPool(TestGraph& graph);
ValueRef DrawNormalization(TestGraph& graph);
ValueRef DrawOther(TestGraph& graph);

// An input that is dense, or lies with its channels last, or is a slice of something wider.
ValueRef DrawInput(TestGraph& graph, Dims dims, DType dtype);

struct DrawnWindow {
  Dims input;
  Dims kernel;
  Attributes attributes;
};
DrawnWindow DrawWindow(int64_t channels);

// The operator, and perhaps an epilogue.
Model DrawModel(DrawOperator draw, Passes passes = Passes::kForCpus);

using CheckSchedule =
    std::function<void(const Workload&, const Program&, const Target&, const std::string& name)>;

// Checks a random schedule of `sketch` on every workload of `cases` models that it fits, and
// returns how many those were.
int ForDrawnSchedules(const std::string& sketch, int cases, DrawOperator draw,
                      const std::function<Target()>& draw_target, const CheckSchedule& check);

}  // namespace tunesmith
