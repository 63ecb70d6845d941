#pragma once

#include "compiler/tiles/blocked_product.h"
#include "compiler/tiles/paired/weights.h"

namespace tunesmith {

// A paired layer's rows, scaled into scratch in the order that its tiles read them. The kernel has
// no slack to wait for a cache in, and only one even stream is prefetched in time.
class PairedInputs {
 public:
  PairedInputs(LoopBuilder& loops, const PairedLayer& layer, const ProductChoices& choices);

  // What a guard needs to know of a row.
  struct Scaled {
    Expr is_zero;
    Balance balance;
    Expr spread;  // What the terms of its surplus come to, as the root of their squares.
  };
  Scaled ScaleRow(const Expr& row, const PairedWeights& weights) const;

  // For the choices' slices, or for the whole depth as one.
  LeftOperand AsOperand(const Slices& slices) const;

  // What the kernel leaves in a row's sums that does not belong there.
  Expr Surplus(const Expr& row) const { return Load(facts_, DType::kF32, row * 2); }
  Expr Unscale(const Expr& row) const { return Load(facts_, DType::kF32, row * 2 + 1); }

 private:
  Expr StartOf(const Expr& row) const;
  Expr PlaceOf(const Expr& block) const;

  LoopBuilder& loops_;
  const PairedLayer& layer_;
  int64_t height_;
  int64_t slice_;
  int facts_;
};

}  // namespace tunesmith
