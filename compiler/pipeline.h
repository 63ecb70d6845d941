#pragma once

#include <optional>
#include <vector>

#include "compiler/ir_dump.h"
#include "compiler/onnx/import.h"
#include "compiler/workload/workload.h"

namespace tunesmith {

// A distinct workload of a model. Equal workloads share one kernel.
struct Task {
  Workload workload;
  int uses = 0;  // In one run. A loop of unknown length counts as a few iterations.

  // A workload that is sized at run time cannot be measured, and always has its fallback.
  bool tunable() const { return workload.sizes.empty(); }
};

// A model ready for schedules. It depends on no target and on no tuning result, so tuning and
// compiling cannot disagree on a key.
struct Model {
  Graph graph;
  std::vector<Task> tasks;

  int64_t weight_bytes = 0;
  std::vector<std::optional<Tensor>> examples;  // As ImportedModel has them.
};

enum class Passes : uint8_t { kAll, kOnlyRequired };

Model Prepare(ImportedModel imported, const IrDump& dump = {}, Passes passes = Passes::kAll);

}  // namespace tunesmith
