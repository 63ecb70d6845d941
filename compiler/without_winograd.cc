#include "compiler/without_winograd.h"

#include "compiler/forms/dense_convolution.h"

namespace tunesmith {

Model WithoutWinograd(Model model) {
  for (Task& task : model.tasks) {
    if (!MatchDenseConvolution(task.workload)) continue;
    task.workload.allows_winograd = false;
    task.workload.key += " no_winograd";
  }
  return model;
}

bool UsesWinograd(const Schedule& schedule) { return schedule.sketch == "winograd"; }

}  // namespace tunesmith
