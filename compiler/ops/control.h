#pragma once

#include <functional>

#include "compiler/ops/basic.h"
#include "compiler/ops/lessons.h"

// Nodes with graphs inside. While a body is built it may use any value of the graphs around it.
// Those then become inputs of the node, so that passes see a body as a graph like any other.
namespace tunesmith::ops {

struct Body {
  explicit Body(GraphBuilder& outer) : builder(graph.nodes, outer) {}
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;

  Graph graph;
  GraphBuilder builder;
  Values results;
};

// The results of one body or the other. A dimension that they differ in is found at run time.
Values If(GraphBuilder& graph, const Expr& condition, Body& then, Body& otherwise);

struct Iteration {
  Values next;   // One for each value that is carried.
  Values items;  // These are stacked along a new first axis.
  Expr proceed = Bool(true);
  bool is_stable = false;  // See kind::Loop.
};
using LoopBody =
    std::function<Iteration(GraphBuilder& body, const Expr& index, const Values& carried)>;

// Runs a body at most `limit` times: first if `enter` holds, then for as long as it says to
// proceed. Returns the last carried values, then the stacks. `body` is called again whenever it
// shows that a carried value changes its shape, or does not change at all. With `lessons`, it
// starts from what an earlier build of the same loop showed. `is_sequence` marks the carried values
// that are the stacked items of a sequence.
Values Loop(GraphBuilder& graph, const Expr& limit, const Expr& enter, const Values& initial,
            const LoopBody& body, Lessons* lessons = nullptr,
            const std::vector<bool>& is_sequence = {});

}  // namespace tunesmith::ops
