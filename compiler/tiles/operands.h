#pragma once

#include <functional>

#include "compiler/forms/contraction.h"
#include "compiler/tiles/blocking.h"
#include "compiler/tiles/program.h"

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
};

// Reads elements where they lie. The index of `load` is linear in the depth.
LeftOperand InPlace(const Expr& load, const Axes& rows, const Slices& slices,
                    const Bindings& others = {});

// Reads a second factor with one axis of depth where it lies, from panel `first` of the batch on.
// Its vectors must be whole.
RightOperand InPlace(const Contraction& form, const Panels& panels, int lanes, const Expr& first);

// Panels that follow each other in a buffer, each a matrix of the depth by a whole panel's columns.
struct PackedPanels {
  int buffer;
  DType dtype;
  int lanes;
  int64_t width;
  int64_t depth;
  // Keeps each vector of a panel on its own. Memory serves several streams faster than one.
  bool streams = false;
  Expr start = 0;

  Expr Locate(const Expr& panel, const Expr& step, const Expr& vector) const;
  int64_t PanelSize() const;

  // The panels from `first` on. 16-bit floats are widened.
  RightOperand From(const Expr& first) const;
};

// Packs the second factor, item by item of the batch. Last panels are filled up with zeros.
PackedPanels PackPanels(ProgramBuilder& program, const Contraction& form, const Panels& panels,
                        int lanes, bool streams);

}  // namespace tunesmith
