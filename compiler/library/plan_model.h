#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/pipeline.h"
#include "support/target.h"

namespace tunesmith {

// What a plan needs to know about a compiled kernel.
struct PlacedKernel {
  int64_t entry = 0;  // Within the library's code.
  Expr scratch_bytes;
  CpuFeatures features = 0;
};

struct PlacedKernels {
  std::vector<PlacedKernel> all;                     // The tasks' come first, in their order.
  std::unordered_map<const Node*, int> of_routines;  // Those that run as kernels.
};

// Within the library's weights.
struct PlacedWeights {
  int64_t offset = 0;
  int64_t bytes = 0;
};

// Stores a constant as operand `operand` of task `task` reads it. With a task of -1, it is
// stored as it is.
using PlaceWeights = std::function<PlacedWeights(const Tensor& constant, int task, int operand)>;

// Turns a model's nodes into steps, and gives every value its memory. A buffer is reused as soon as
// its last reader has run. Returns the bytes of a runtime::Plan.
std::string PlanModel(const Model& model, const Target& target, const PlacedKernels& kernels,
                      const PlaceWeights& place_weights, const std::string& signature);

}  // namespace tunesmith
