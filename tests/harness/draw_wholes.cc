#include "tests/harness/draw_wholes.h"

#include <algorithm>

#include "compiler/graph/extract.h"
#include "compiler/passes/joining.h"
#include "compiler/sketches/space.h"
#include "tests/harness/property.h"

namespace tunesmith {
namespace {

Workload AllJoined(TestGraph& graph, const ValueRef& output) {
  return WorkloadOf(Joined(graph.Finish({output}).graph.nodes));
}

Workload WithMostStages(const Model& model) {
  return std::ranges::max(model.tasks, {},
                          [](const Task& task) { return task.workload.stages.size(); })
      .workload;
}

ValueRef DrawLayer(TestGraph& graph, const ValueRef& x) {
  const int64_t channels = *AsInteger(x->shape[1]);
  const Dims kernel = {std::min(Draw(1, 5), *AsInteger(x->shape[2])),
                       std::min(Draw(1, 3), *AsInteger(x->shape[3]))};
  Attributes window = {{"kernel_shape", kernel},
                       {"strides", DrawList(2, 1, DrawFlag() ? 3 : 1)},
                       {"pads", Dims{Draw(0, kernel[0] - 1), Draw(0, kernel[1] - 1),
                                     Draw(0, kernel[0] - 1), Draw(0, kernel[1] - 1)}}};
  switch (Draw(0, 4)) {
    case 0: return graph.Apply(DrawFlag() ? "MaxPool" : "AveragePool", {x}, window);
    case 1:
      return graph.Apply("Conv", {x, graph.Weights({Draw(2, 20), channels, kernel[0], kernel[1]})},
                         window);
    case 2:
      window["group"] = channels;
      return graph.Apply("Conv", {x, graph.Weights({channels, 1, kernel[0], kernel[1]})}, window);
    default: return graph.Apply("Conv", {x, graph.Weights({Draw(2, 40), channels, 1, 1})});
  }
}

std::string KindOf(const std::string& sketch) {
  if (sketch.find(':') != std::string::npos) return sketch.substr(0, sketch.find(':'));
  return sketch.find('+') != std::string::npos ? "in turn" : sketch;
}

}  // namespace

Workload DrawImageChain() {
  TestGraph graph;
  ValueRef x = graph.Input({Draw(1, 2), Draw(2, 12), Draw(3, 30), Draw(1, 14)});
  for (int64_t layers = Draw(2, 3); layers > 0; --layers) {
    x = DrawLayer(graph, x);
    if (DrawFlag()) x = graph.Apply("HardSwish", {x});
  }
  return AllJoined(graph, x);
}

Workload DrawRowChain() {
  TestGraph graph;
  Dims dims = DrawList(Draw(0, 2), 1, 3);
  dims.insert(dims.end(), {Draw(2, 40), Draw(8, 50)});
  ValueRef x = graph.Input(dims);
  if (DrawFlag()) x = graph.Apply("LayerNormalization", {x, graph.Weights({dims.back()})});
  for (int layer = 0; layer < 2; ++layer) {
    x = graph.Apply("MatMul", {x, graph.Weights({*AsInteger(x->shape.back()), Draw(2, 50)})});
    if (DrawFlag()) x = graph.Apply("Gelu", {x});
  }
  return AllJoined(graph, x);
}

Workload DrawAttention() {
  TestGraph graph;
  const int64_t batch = Draw(1, 2);
  const int64_t shared = Draw(1, 2);
  const int64_t queries = Draw(2, 30);
  const int64_t keys = Draw(2, 40);
  const int64_t size = Draw(2, 20);
  Values inputs = {graph.Input({batch, shared * Draw(1, 3), queries, size}),
                   graph.Input({batch, shared, keys, size}),
                   graph.Input({batch, shared, keys, Draw(2, 20)})};
  if (DrawFlag()) inputs.push_back(graph.Input({queries, keys}));
  return WithMostStages(
      graph.Finish({graph.Apply("Attention", inputs, {{"is_causal", Draw(0, 1)}})}));
}

Workload DrawRecurrence() {
  TestGraph graph;
  const auto [op, gates] =
      DrawFrom<std::pair<std::string, int64_t>>({{"LSTM", 4}, {"GRU", 3}, {"RNN", 1}});
  const int64_t size = Draw(2, 35);
  Attributes attributes = {{"direction", std::string(DrawFlag() ? "forward" : "reverse")}};
  if (op == "GRU") attributes["linear_before_reset"] = Draw(0, 1);
  const Values inputs = {graph.Input({Draw(2, 9), Draw(1, 3), 5}),
                         graph.Weights({1, gates * size, 5}),
                         graph.Weights({1, gates * size, size})};
  return WithMostStages(graph.Finish({graph.Apply(op, inputs, attributes)}));
}

Workload DrawScatteringConvolution() { return WithMostStages(DrawModel(DrawConvTranspose)); }

std::map<std::string, int> ForEverySketch(int cases, DrawWhole draw,
                                          const std::function<Target()>& draw_target,
                                          const CheckSchedule& check) {
  std::map<std::string, int> counts;
  CheckProperty(cases, [&] {
    const Target target = draw_target();
    Random random(Draw(0, 1 << 30));
    const Workload workload = draw();
    const ScheduleSpace space(workload, target);
    std::map<std::string, Schedule> drawn;
    for (int sample = 0; sample < 40; ++sample) {
      const Schedule schedule = space.Sample(random);
      drawn.try_emplace(KindOf(schedule.sketch), schedule);
    }
    for (const auto& [kind, schedule] : drawn) {
      check(workload, space.Lower(schedule), target, ToString(schedule));
      ++counts[kind];
    }
  });
  return counts;
}

}  // namespace tunesmith
