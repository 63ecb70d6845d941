#include "compiler/with_numerics.h"

#include <algorithm>

#include "compiler/forms/contraction.h"
#include "compiler/forms/dense_convolution.h"
#include "compiler/forms/dense_layer.h"
#include "compiler/forms/parts.h"
#include "support/key.h"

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

}  // namespace

Workload WithNumerics(Workload workload, const Numerics& wanted) {
  const Numerics before = workload.numerics;
  if (!wanted.may_transform && HasTransform(workload)) workload.numerics.may_transform = false;
  if (wanted.may_use_tf32 && HasFloat32Product(workload)) workload.numerics.may_use_tf32 = true;
  // A key ends with its numerics, and one with formulas may not parse.
  const auto ending = [](const Numerics& numerics) {
    return ToString(WorkloadKey{.numerics = numerics});
  };
  workload.key.resize(workload.key.size() - ending(before).size());
  workload.key += ending(workload.numerics);
  return workload;
}

Model WithNumerics(Model model, const Numerics& numerics) {
  for (Task& task : model.tasks) {
    task.workload = WithNumerics(std::move(task.workload), numerics);
    for (Task& sample : task.samples)
      sample.workload = WithNumerics(std::move(sample.workload), numerics);
  }
  return model;
}

}  // namespace tunesmith
