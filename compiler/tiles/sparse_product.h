#pragma once

#include "compiler/forms/contraction.h"
#include "compiler/tiles/program.h"
#include "support/target.h"

namespace tunesmith {

// One row times constant float32 weights, of which those that meet a zero are not read. Each of
// `panels` tasks takes some columns, and reads `streams` rows of their weights at once.
Program LowerSparseProduct(const Contraction& form, const Target& target, int64_t panels,
                           int64_t streams);

// The columns of each panel, in whole cache lines.
int64_t SparsePanelWidth(int64_t columns, int64_t panels);

}  // namespace tunesmith
