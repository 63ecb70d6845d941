#pragma once

#include "compiler/tiles/winograd/guard.h"

namespace tunesmith {

// Convolves directly wherever the guard has doubts, and writes those results again.
void RedoDirectly(LoopBuilder& loops, const DenseConvolution& form, const WinogradTiling& tiling,
                  const PackedFilters& filters, const ErrorGuard& guard);

}  // namespace tunesmith
