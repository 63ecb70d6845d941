#include "compiler/with_numerics.h"

#include <algorithm>

#include "compiler/forms/dense_convolution.h"
#include "compiler/forms/dense_layer.h"
#include "compiler/forms/parts.h"
#include "compiler/graph/extract.h"

namespace tunesmith {
namespace {

// The forms whose arithmetic some sketch can transform. To add one changes its keys.
bool HasTransform(const Workload& workload) {
  return std::ranges::any_of(PartsOf(workload), [](const Part& part) {
    return MatchDenseConvolution(part.workload) || MatchDenseLayer(part.workload);
  });
}

}  // namespace

Model WithNumerics(Model model, const Numerics& numerics) {
  ForEachGraph(model.graph, [&](const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (!node.Is<kind::Compute>()) continue;
      Task& task = model.tasks[node.compute().task];
      for (Task& sample : task.samples) {
        if (!HasTransform(sample.workload)) continue;
        WorkloadKey key = ParseWorkloadKey(sample.workload.key).value();
        key.numerics = sample.workload.numerics = numerics;
        sample.workload.key = ToString(key);
      }
      Workload& workload = task.workload;
      if (workload.numerics == numerics || !HasTransform(workload)) continue;
      workload.numerics = numerics;
      workload.key = ToString(KeyOf(node, numerics));
    }
  });
  return model;
}

}  // namespace tunesmith
