#pragma once

#include "compiler/loops/builder.h"
#include "compiler/tiles/gpu/attention/tiling.h"

namespace tunesmith {

// Attention as one launch, whose scores stay on the chip however many keys there are.
void LowerAttention(LoopBuilder& loops, const Attention& form, const GpuModel& gpu,
                    const AttentionTiling& tiling);

}  // namespace tunesmith
