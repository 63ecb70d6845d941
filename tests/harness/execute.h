#pragma once

#include <vector>

#include "compiler/pipeline.h"
#include "compiler/tiles/program.h"
#include "support/target.h"

namespace tunesmith {

// This machine, with vectors of `lanes` floats. LLVM splits those that are wider than its own.
Target HostWithLanes(int lanes, int threads);

// One tensor for the span of each of the workload's inputs.
std::vector<Tensor> RandomInputs(const Workload& workload, uint64_t seed);

// Compiles a program and runs it here between guard pages. Returns the span of the output, with
// zeros in the gaps of a strided one. If the program is open, the workload is that for its `sizes`.
Tensor Execute(const Workload& workload, const Program& program, const Target& target,
               const std::vector<Tensor>& inputs, const Dims& sizes = {});

// Compiles a model with its fallbacks and runs it on seeded inputs.
std::vector<Tensor> RunModel(const Model& model);

}  // namespace tunesmith
