#pragma once

#include <optional>

#include "compiler/forms/contraction.h"
#include "compiler/tiles/micro_kernel.h"
#include "compiler/tiles/operands.h"
#include "support/target.h"

namespace tunesmith {

// How a CPU multiplies factors of some types: a micro-kernel, and the operands that feed it. This
// is all that a sketch knows of types.
struct Arithmetic {
  MicroKernel kernel;
  LeftOperand (*left)(const Contraction& form, const Axes& rows, const Slices& slices,
                      const Bindings& others);
  // Returns the panels from any one on, counted through the whole batch.
  using Right = std::function<RightOperand(const Expr& first_panel)>;
  Right (*right)(ProgramBuilder& program, const Contraction& form, const Panels& panels, int lanes,
                 bool streams);
};

// Nothing if the target has none for these factors.
std::optional<Arithmetic> ArithmeticFor(const Contraction& form, const Target& target);

}  // namespace tunesmith
