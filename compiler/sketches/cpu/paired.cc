// A large dense layer by Winograd's inner product, which trades a quarter of the multiplications
// for twice as many additions. That pays where a core has adders beside its multipliers.

#include "compiler/sketches/cpu/product_decisions.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/paired/product.h"
#include "compiler/tiles/product_costs.h"

namespace tunesmith {
namespace {

class PairedSketch {
 public:
  static constexpr std::string_view kName = "paired";
  static constexpr int kVersion = 2;

  using Choices = ProductChoices;

  PairedSketch(const PairedLayer& layer, const Target& target)
      : layer_(layer),
        pairs_(Typical(layer.rows) >= kLeastDenseRows),
        costs_(
            {layer.scaled,
             pairs_ ? PairedMultiplyAdd(target.lanes) : FusedMultiplyAdd(DType::kF32, target.lanes),
             target}) {
    // Scaling each row, and correcting and watching each vector of sums.
    const double row = 40 + 0.5 * Real(layer.depth) + (pairs_ ? 5 * Real(product().vectors) : 0);
    overhead_cycles_ =
        ParallelCycles(target, Real(product().rows) * row, pairs_ ? TaskCount(target, 2) : 1) +
        HandoverCycles(target, layer.scaled.workload.operands.back());
  }

  Decisions<Choices> Declare() const { return DecisionsOf(product()); }

  void Legalize(Choices& choices) const {
    while (!RegisterTile::Fits(product().kernel, 1, choices.vectors, product().target.registers))
      --choices.vectors;
    product().Legalize(choices);
  }

  double EstimateCycles(const Choices& choices) const {
    // A small tile's sums wait for each other, so any disturbance costs time, and with several
    // threads that of one holds up all.
    constexpr int64_t kAmpleSums = 12;
    const bool touchy =
        pairs_ && choices.rows * choices.vectors < kAmpleSums && product().target.threads > 1;
    return overhead_cycles_ + costs_.Cycles(choices) * (touchy ? 1.06 : 1);
  }
  double ArithmeticShare(const Choices&) const { return product().kernel.instructions; }
  Program Lower(const Choices& choices) const {
    return (pairs_ ? LowerPaired : LowerUnpaired)(layer_, product(), choices);
  }

 private:
  const BlockedProduct& product() const { return costs_.product(); }

  PairedLayer layer_;
  bool pairs_;  // An open layer's variant for a few rows only shares the weights.
  ProductCosts costs_;
  double overhead_cycles_;
};

}  // namespace

std::unique_ptr<Sketch> FitPaired(const Workload& workload, const Target& target) {
  if (!workload.numerics.may_transform || !HasSeparateAdders(target)) return nullptr;
  const std::optional<Contraction> form = MatchDenseLayer(workload);
  const std::optional<PairedLayer> layer = form ? PairedLayer::Of(*form) : std::nullopt;
  return layer ? MakeSketch(PairedSketch(*layer, target)) : nullptr;
}

}  // namespace tunesmith
