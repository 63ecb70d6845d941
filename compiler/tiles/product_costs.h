#pragma once

#include "compiler/tiles/blocked_product.h"

namespace tunesmith {

// Estimates the time of a blocked product, whose factors are ready.
class ProductCosts {
 public:
  explicit ProductCosts(BlockedProduct product);

  const BlockedProduct& product() const { return product_; }
  double Cycles(const ProductChoices& choices) const;

 private:
  double TileCycles(const ProductTiling& tiling, double rows, double vectors) const;
  double PanelCycles(const ProductTiling& tiling, double rows, double vectors) const;
  double ArithmeticCycles(const ProductTiling& tiling) const;
  double LineTrafficCycles(const ProductTiling& tiling) const;
  double TrafficCycles(const ProductTiling& tiling) const;
  double WeightCyclesPerByte() const;

  BlockedProduct product_;
  double a_bytes_;
  double epilogue_cycles_;
  // The share of a tile's rows that compete for one set of the nearest cache.
  double rows_per_set_ = 0;
  bool interleaved_ = false;  // The items of the batch lie within each row, as groups do.
};

// What one thread takes to pack a second factor that each run brings anew.
double PackingCycles(const Contraction& form, const Target& target);

}  // namespace tunesmith
