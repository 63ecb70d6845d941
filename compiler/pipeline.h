#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/cache.h"
#include "compiler/ir_dump.h"
#include "compiler/onnx/import.h"
#include "compiler/workload/workload.h"

namespace tunesmith {

// A distinct workload of a model. Equal workloads share one kernel.
struct Task {
  Workload workload;
  int uses = 0;  // In one run. A loop of unknown length counts as a few iterations.
  // What is measured in place of an open workload: the same at each of its samples, under the key
  // of a fixed build. None if an attribute depends on the sizes.
  std::vector<Task> samples;

  // It is fixed, or its samples stand for it. Any other always has its fallback.
  bool tunable() const { return workload.sizes.empty() || !samples.empty(); }
  // Itself, or its samples.
  std::span<const Task> measured() const {
    return workload.sizes.empty() ? std::span(this, 1) : samples;
  }
  // Of all its uses, and at the largest sample.
  double MostFlops() const { return tunable() ? uses * FlopsOf(measured().back().workload) : 0; }
};

// A model ready for schedules. It is the same for all CPUs or for all GPUs, and depends on no
// tuning result, so tuning and compiling cannot disagree on a key.
struct Model {
  Graph graph;
  std::vector<Task> tasks;
  OpenSizes open;
  std::vector<Cache> caches;  // The graph reads them, but they are not among its inputs.

  int64_t weight_bytes = 0;
  std::vector<std::optional<Tensor>> examples;  // As ImportedModel has them.
};

// The fixed tasks and the samples of the open ones, with no key twice.
std::vector<const Task*> TasksToTune(const Model& model);

enum class Passes : uint8_t { kOnlyRequired, kForCpus, kForGpus };

Model Prepare(ImportedModel imported, const IrDump& dump = {}, Passes passes = Passes::kForCpus);

}  // namespace tunesmith
