#pragma once

#include <optional>

#include "measure/measurer.h"
#include "support/roofline.h"
#include "support/target.h"

namespace tunesmith {

// Times a loop of multiply-adds on this machine, and a read of `footprint` bytes, which decides the
// cache that serves it. Both are generated as kernels are.
Roofline MeasureRoofline(int threads, int64_t footprint);

// The same wherever a measurer with no job outstanding measures, for weights of `model_bytes` in
// all. Nothing for a GPU, or if a job fails.
std::optional<Roofline> RooflineForSearch(Measurer& measurer, const Target& target,
                                          int64_t model_bytes);

}  // namespace tunesmith
