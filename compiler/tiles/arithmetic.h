#pragma once

#include <optional>

#include "compiler/tiles/blocked_product.h"
#include "compiler/tiles/program.h"

namespace tunesmith {

// How a CPU multiplies factors of some types: a micro-kernel, and the operands that feed it. This
// is all that a sketch knows of types.
struct Arithmetic {
  Contraction form;  // With its first factor as the kernel takes it, which may be a copy.
  MicroKernel kernel;
  DType right;  // What the second factor's elements are read as.

  // Packs the second factor, unless its depth is open.
  BlockedProduct::Factors Factors(ProgramBuilder& program, const Panels& panels,
                                  bool streams) const;
};

// The fastest that is exact. Nothing if the workload is no product, or the target has none for it.
std::optional<Arithmetic> ArithmeticFor(const Workload& workload, const Target& target);

}  // namespace tunesmith
