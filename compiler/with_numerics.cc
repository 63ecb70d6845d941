#include "compiler/with_numerics.h"

#include <algorithm>

#include "compiler/forms/contraction.h"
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

bool HasFloat32Product(const Workload& workload) {
  return std::ranges::any_of(PartsOf(workload), [](const Part& part) {
    const std::optional<Contraction> form = MatchContraction(part.workload);
    return form && form->nest.term.dtype() == DType::kF32 &&
           (form->a.dtype() == DType::kF32 || form->b.dtype() == DType::kF32);
  });
}

// False if it makes no difference.
bool Adopt(const Numerics& wanted, Workload& workload) {
  const Numerics before = workload.numerics;
  if (!wanted.may_transform && HasTransform(workload)) workload.numerics.may_transform = false;
  if (wanted.may_use_tf32 && HasFloat32Product(workload)) workload.numerics.may_use_tf32 = true;
  return workload.numerics != before;
}

}  // namespace

Model WithNumerics(Model model, const Numerics& numerics) {
  ForEachGraph(model.graph, [&](const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (!node.Is<kind::Compute>()) continue;
      Task& task = model.tasks[node.compute().task];
      for (Task& sample : task.samples) {
        if (!Adopt(numerics, sample.workload)) continue;
        WorkloadKey key = ParseWorkloadKey(sample.workload.key).value();
        key.numerics = sample.workload.numerics;
        sample.workload.key = ToString(key);
      }
      Workload& workload = task.workload;
      if (Adopt(numerics, workload)) workload.key = ToString(KeyOf(node, workload.numerics));
    }
  });
  return model;
}

}  // namespace tunesmith
