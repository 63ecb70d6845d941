#pragma once

#include <functional>

#include "compiler/forms/contraction.h"
#include "compiler/loops/builder.h"
#include "compiler/tiles/blocking.h"

// An operand gives a factor of a product, in the order and the type that a micro-kernel takes it.
// What `locate` returns is found once for a register tile, and means something only to the operand.

namespace tunesmith {

struct LeftOperand {
  std::function<Expr(LoopBuilder&, const Expr& row, const Expr& first_step)> locate;
  // One row's factor, at a point of a slice's axes.
  std::function<Expr(const Expr& start, const Exprs& at)> read;
};

struct RightOperand {
  std::function<Expr(const Expr& panel, const Expr& first_step)> locate;
  // One vector of the panel's factors, so many steps on.
  std::function<Expr(const Expr& start, const Expr& step, int vector)> read;
  // Asks memory for `count` factors. A panel's are `start`, `start + 1` and so on.
  std::function<void(LoopBuilder&, const Expr& start, int64_t count)> prefetch;
  // Brings the first `vectors` of a step into the nearest cache. Steps may share a line, which is
  // asked for once in any run of them that `phase` counts through.
  std::function<void(LoopBuilder&, const Expr& start, const Expr& step, int64_t phase, int vectors)>
      look_ahead;
  // If given: what a vector of the panel's sums lacks, for the micro-kernel's `left_offset`.
  std::function<Expr(const Expr& panel, int vector)> shortfall;
};

// Reads elements where they lie. The index of `load` is linear in the depth, whose innermost axis
// the slices count in groups.
LeftOperand InPlace(const Expr& load, const Axes& rows, const Slices& slices,
                    const Bindings& others = {}, int group = 1);

// Reads a second factor with one axis of depth where it lies, from panel `first` of the batch on.
// Its vectors must be whole.
RightOperand InPlace(const Contraction& form, const Panels& panels, int lanes, const Expr& first);

}  // namespace tunesmith
