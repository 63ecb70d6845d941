#pragma once

#include <optional>

#include "compiler/forms/contraction.h"
#include "support/target.h"

namespace tunesmith {

// A contraction whose first factor is read where it lies, with a guard for its padding, so that a
// convolution is an implicit matrix product.
struct GpuProduct : Contraction {
  GpuModel gpu;
  // Typical ones, where they are found at run time.
  int64_t batches;
  double row_count;
  int64_t columns;
  int64_t depth;
  bool packs_b;

  double TileCount(int64_t tile_rows, int64_t tile_columns) const;
  double OutputCount() const { return static_cast<double>(batches * columns) * row_count; }
};

std::optional<GpuProduct> MatchGpuProduct(const Workload& workload, const GpuModel& gpu);

}  // namespace tunesmith
