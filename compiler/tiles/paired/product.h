#pragma once

#include "compiler/tiles/blocked_product.h"
#include "compiler/tiles/paired/layer.h"
#include "compiler/tiles/program.h"

namespace tunesmith {

// Scales the rows, takes their product with PairedMultiplyAdd, and takes it again plainly wherever
// its rounding error could show. `product` is of the scaled layer.
Program LowerPaired(const PairedLayer& layer, const BlockedProduct& product,
                    const ProductChoices& choices);

// A plain product for a few rows, which reads the same packed weights.
Program LowerUnpaired(const PairedLayer& layer, const BlockedProduct& product,
                      const ProductChoices& choices);

}  // namespace tunesmith
