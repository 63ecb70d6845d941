#pragma once

#include "compiler/pipeline.h"

namespace tunesmith {

// Prepare, with the passes of passes/gpu_passes.h too. The model is then one for GPUs alone, and
// the same for all of them.
Model PrepareForGpus(ImportedModel imported, const IrDump& dump = {});

}  // namespace tunesmith
