#pragma once

#include <functional>
#include <optional>

#include "compiler/forms/contraction.h"
#include "compiler/tiles/gpu/thread_nest.h"

namespace tunesmith {

// A contraction whose first factor is read where it lies, with zeros for its padding, so that a
// convolution is an implicit matrix product.
struct GpuProduct : Contraction {
  GpuModel gpu;
  int64_t batches;
  double row_count;  // A typical one, if it is found at run time.
  int64_t columns;
  int64_t depth;
  bool packs_b;

  // Launches the workload's stages in order, with `lower` for the product's.
  Program Lower(const std::function<void(ProgramBuilder&)>& lower) const;

  double other_cycles = 0;  // Of the other stages.
};

std::optional<GpuProduct> MatchGpuProduct(const Workload& workload, const GpuModel& gpu);

}  // namespace tunesmith
