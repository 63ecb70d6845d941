#include "tests/harness/draw_models.h"

#include "tests/harness/property.h"

namespace tunesmith {
namespace {

DType DrawFloatType() {
  return Draw(0, 7) < 6 ? DType::kF32 : DrawFrom<DType>({DType::kF64, DType::kF16, DType::kBF16});
}

ValueRef DrawEpilogue(TestGraph& graph, ValueRef y) {
  const Dims dims = AsDims(y->shape).value();
  if (DrawFlag()) y = graph.Apply("Add", {y, DrawInput(graph, dims, y->dtype)});
  if (DrawFlag()) y = graph.Apply(DrawFrom<std::string>({"Relu", "HardSwish", "Sigmoid"}), {y});
  if (dims.size() < 2 || Draw(0, 3) < 3) return y;
  // Written in place, and so with gaps.
  return graph.Apply("Concat", {y, graph.Apply("Neg", {y})}, {{"axis", int64_t{1}}});
}

ValueRef DrawConvolution(TestGraph& graph, const char* op, int64_t groups, int64_t channels,
                         int64_t filters) {
  const DType dtype = DrawFloatType();
  DrawnWindow window = DrawWindow(groups * channels);
  window.attributes["group"] = groups;
  Dims weights = op == std::string("Conv") ? Dims{groups * filters, channels}
                                           : Dims{groups * channels, filters};
  weights.insert(weights.end(), window.kernel.begin(), window.kernel.end());
  return graph.Apply(op,
                     {DrawInput(graph, window.input, dtype),
                      Draw(0, 4) < 4 ? graph.Weights(weights, dtype) : graph.Input(weights, dtype),
                      graph.Weights({groups * filters}, dtype)},
                     window.attributes);
}

}  // namespace

ValueRef DrawInput(TestGraph& graph, Dims dims, DType dtype) {
  const int64_t layout = dims.size() < 2 ? 0 : Draw(0, 3);
  if (layout == 0) return graph.Input(dims, dtype);
  const int64_t channels = dims[1];
  dims.erase(dims.begin() + 1);
  dims.push_back(layout == 3 ? channels + 3 : channels);
  const auto last = std::ssize(dims) - 1;
  ValueRef x = graph.Input(dims, dtype);
  if (layout == 3) {
    x = graph.Apply("Slice", {x, TestGraph::Integers({2}), TestGraph::Integers({channels + 2}),
                              TestGraph::Integers({last})});
  }
  Dims permutation = {0, last};
  for (int64_t axis = 1; axis < last; ++axis) permutation.push_back(axis);
  return graph.Apply("Transpose", {x}, {{"perm", permutation}});
}

DrawnWindow DrawWindow(int64_t channels) {
  const size_t rank = DrawFrom<size_t>({2, 2, 2, 1, 3});
  DrawnWindow window{{Draw(1, 2), channels}, DrawList(rank, 1, rank == 3 ? 3 : 5)};
  const Dims dilations = DrawList(rank, 1, DrawFlag() ? 2 : 1);
  Dims pads(2 * rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    window.input.push_back((window.kernel[axis] - 1) * dilations[axis] +
                           Draw(1, rank == 3 ? 4 : 17));
    for (const size_t side : {axis, axis + rank}) pads[side] = Draw(0, window.kernel[axis] - 1);
  }
  window.attributes = {{"kernel_shape", window.kernel},
                       {"strides", DrawList(rank, 1, 3)},
                       {"dilations", dilations},
                       {"pads", pads}};
  return window;
}

ValueRef DrawConv(TestGraph& graph) {
  return DrawConvolution(graph, "Conv", DrawFrom<int64_t>({1, 1, 2, 3}), Draw(1, 16), Draw(2, 37));
}

ValueRef DrawSlidingConv(TestGraph& graph) {
  const Dims kernel =
      DrawFrom<Dims>({{3, 3}, {3, 3}, {5, 5}, {1, 7}, {7, 1}, {2, 4}, {3}, {9}, {1, 3, 3}});
  const int64_t channels = DrawFlag() ? Draw(8, 40) : Draw(60, 260);
  Dims input = {Draw(1, 2)};
  Dims weights = {Draw(8, channels < 60 ? 70 : 20), channels};
  Dims permutation = {0, std::ssize(kernel) + 1};
  for (const int64_t taps : kernel) {
    permutation.push_back(std::ssize(input));
    input.push_back(taps + Draw(0, kernel.size() == 3 || channels >= 60 ? 3 : 11));
    weights.push_back(taps);
  }
  input.push_back(channels);
  const ValueRef x = graph.Apply("Transpose", {graph.Input(input)}, {{"perm", permutation}});
  return graph.Apply("Conv", {x, graph.Weights(weights), graph.Weights({weights[0]})},
                     {{"pads", DrawList(2 * kernel.size(), 0, 2)}});
}

ValueRef DrawStridedOrGroupedConv(TestGraph& graph) {
  const int64_t groups = DrawFrom<int64_t>({1, 4, 8, 12});
  const int64_t channels = groups == 1 ? Draw(8, 40) : Draw(3, 9);
  const int64_t filters = groups == 1 ? Draw(8, 40) : 4 * Draw(1, 6);
  const Dims kernel = DrawFrom<Dims>({{3, 3}, {3, 3}, {5, 5}, {1, 7}, {4, 3}});
  const ValueRef x = graph.Input({Draw(1, 2), Draw(10, 17), Draw(12, 17), groups * channels});
  return graph.Apply("Conv",
                     {graph.Apply("Transpose", {x}, {{"perm", Dims{0, 3, 1, 2}}}),
                      graph.Weights({groups * filters, channels, kernel[0], kernel[1]})},
                     {{"pads", DrawList(4, 0, 2)},
                      {"strides", Dims{Draw(1, 2), groups == 1 ? 2 : Draw(1, 2)}},
                      {"group", groups}});
}

ValueRef DrawIntegerMatMul(TestGraph& graph) {
  const int64_t depth = Draw(1, 200);
  const ValueRef product = graph.Apply("MatMul", {graph.Input({Draw(1, 30), depth}, DType::kI32),
                                                  graph.Input({depth, Draw(2, 70)}, DType::kI32)});
  return graph.Apply("Cast", {product}, {{"to", int64_t{1}}});
}

ValueRef DrawConvTranspose(TestGraph& graph) {
  return DrawConvolution(graph, "ConvTranspose", Draw(1, 2), Draw(2, 5), Draw(2, 9));
}

ValueRef DrawDepthwise(TestGraph& graph) {
  return DrawConvolution(graph, "Conv", Draw(8, 70), 1, 1);
}

ValueRef DrawPool(TestGraph& graph) {
  DrawnWindow window = DrawWindow(Draw(8, 70));
  window.attributes["ceil_mode"] = Draw(0, 1);
  const bool average = DrawFlag();
  if (average) window.attributes["count_include_pad"] = Draw(0, 1);
  return graph.Apply(average ? "AveragePool" : "MaxPool",
                     {DrawInput(graph, window.input, DrawFloatType())}, window.attributes);
}

ValueRef DrawMatMul(TestGraph& graph) {
  const DType dtype = DrawFloatType();
  const int64_t depth = DrawFlag() ? Draw(1, 40) : DrawFrom<int64_t>({128, 192, 195, 256});
  Dims a = {Draw(1, 45), depth};
  Dims b = {depth, Draw(2, 90)};
  const int64_t batch = Draw(1, 3);
  if (DrawFlag()) a.insert(a.begin(), batch);
  if (DrawFlag()) b.insert(b.begin(), batch);
  return graph.Apply("MatMul", {DrawInput(graph, a, dtype),
                                DrawFlag() ? graph.Weights(b, dtype) : DrawInput(graph, b, dtype)});
}

ValueRef DrawSmallBatch(TestGraph& graph) {
  const DType dtype = DrawFloatType();
  const int64_t depth = DrawFlag() ? Draw(1, 70) : DrawFrom<int64_t>({256, 1000, 2048, 2050});
  return graph.Apply("MatMul", {DrawInput(graph, {Draw(1, 8), depth}, dtype),
                                graph.Weights({depth, Draw(2, 40)}, dtype)});
}

ValueRef DrawNormalization(TestGraph& graph) {
  Dims dims = DrawList(Draw(1, 2), 1, 9);
  dims.push_back(DrawFlag() ? Draw(2, 150) : 4 * Draw(1, 500));
  const ValueRef x = graph.Input(dims, DrawFloatType());
  const auto op =
      DrawFrom<std::string>({"Softmax", "LogSoftmax", "LayerNormalization", "RMSNormalization"});
  if (op.ends_with("Softmax")) return graph.Apply(op, {x}, {{"axis", int64_t{-1}}});
  return graph.Apply(op, {x, graph.Weights({dims.back()}, x->dtype)}, {{"axis", Draw(-2, -1)}});
}

ValueRef DrawOther(TestGraph& graph) {
  Dims dims = DrawList(Draw(0, 3), 1, 7);
  dims.insert(dims.begin() + Draw(0, std::ssize(dims)),
              Draw(0, 5) == 5 ? Draw(1000, 2500) : Draw(1, 150));
  const ValueRef x = DrawInput(graph, dims, DrawFloatType());
  const int64_t axis = Draw(0, std::ssize(dims) - 1);
  switch (Draw(0, 7)) {
    case 0: return graph.Apply("Mul", {x, graph.Weights({dims.back()}, x->dtype)});
    case 1:
      return graph.Apply(DrawFrom<std::string>({"Softmax", "LogSoftmax"}), {x}, {{"axis", axis}});
    case 2:
      return graph.Apply(DrawFrom<std::string>({"ReduceMean", "ReduceMax", "ReduceL2"}),
                         {x, TestGraph::Integers({axis})});
    case 3: return graph.Apply("ReduceSum", {x});
    case 4:
      return graph.Apply("LayerNormalization", {x, graph.Weights({dims.back()}, x->dtype)},
                         {{"axis", axis}});
    case 5:
      return graph.Apply("Cast", {graph.Apply("ArgMax", {x}, {{"axis", axis}})},
                         {{"to", int64_t{1}}});
    case 6:
      return graph.Apply("Where", {graph.Apply("Less", {x, graph.Weights({}, x->dtype)}), x,
                                   graph.Apply("Erf", {x})});
    default:
      return graph.Apply(
          "Pad", {x, TestGraph::Integers(DrawList(2 * dims.size(), 0, 2))},
          {{"mode", DrawFrom<std::string>({"constant", "edge", "reflect", "wrap"})}});
  }
}

Model DrawModel(DrawOperator draw, Passes passes) {
  TestGraph graph;
  return graph.Finish({DrawEpilogue(graph, draw(graph))}, passes);
}

int ForDrawnSchedules(const std::string& sketch, int cases, DrawOperator draw,
                      const std::function<Target()>& draw_target, const CheckSchedule& check) {
  int checked = 0;
  CheckProperty(cases, [&] {
    const Target target = draw_target();
    Random random(Draw(0, 1 << 30));
    for (const Task& task : DrawModel(draw).tasks) {
      const ScheduleSpace space(task.workload, target);
      if (!space.Adapt({sketch})) continue;
      Schedule schedule;
      while (schedule.sketch != sketch) schedule = space.Sample(random);
      check(task.workload, space.Lower(schedule), target, ToString(schedule));
      ++checked;
    }
  });
  return checked;
}

}  // namespace tunesmith
