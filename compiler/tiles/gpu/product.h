#pragma once

#include <optional>

#include "compiler/forms/contraction.h"
#include "support/target.h"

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
};

std::optional<GpuProduct> MatchGpuProduct(const Workload& workload, const GpuModel& gpu);

}  // namespace tunesmith
