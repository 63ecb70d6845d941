// A dense layer whose weights are codes of 2, 4 or 8 bits with a scale for each block: a blocked
// product that unpacks them in registers.

#include "compiler/sketches/cpu/product_decisions.h"
#include "compiler/tiles/coded_loop.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/product_costs.h"

namespace tunesmith {
namespace {

BlockedProduct ProductOf(const CodedProduct& form, const Target& target) {
  BlockedProduct product(form.product, CodedLoop::KernelFor(form, target), target);
  product.right_bytes *= form.bits / 8.0 + SizeOf(form.scales.load.dtype()) / Real(form.block_size);
  return product;
}

class CodedSketch {
 public:
  static constexpr std::string_view kName = "coded";
  static constexpr int kVersion = 1;

  using Choices = ProductChoices;

  CodedSketch(const CodedProduct& form, const Target& target)
      : form_(form), costs_(ProductOf(form, target)) {}

  // The main loop has its own way through the depth.
  Decisions<Choices> Declare() const {
    Decisions<Choices> decisions = DecisionsOf(product());
    std::erase_if(decisions, [](const auto& decision) {
      return decision.field == &Choices::slice || decision.field == &Choices::unroll ||
             decision.field == &Choices::prefetch || decision.field == &Choices::by_line;
    });
    return decisions;
  }

  void Legalize(Choices& choices) const {
    choices = Completed(choices);
    product().Legalize(choices);
  }

  // Beside integer sums, the totals that find no register are loaded and stored for each chunk.
  double EstimateCycles(const Choices& choices) const {
    constexpr double kSpillShare = 0.15;
    const double sums = Real(choices.rows * choices.vectors);
    const double over = 2 * sums + Real(2 * choices.vectors + 2) - product().target.registers;
    const double spilled = form_.row_scale.defined() ? std::clamp(over / sums, 0.0, 1.0) : 0;
    return costs_.Cycles(Completed(choices)) * (1 + kSpillShare * spilled);
  }

  Program Lower(const Choices& choices) const {
    ProgramBuilder program(form_.product.workload);
    const CodedLoop loop(program, form_, product().target, product().PanelsFor(choices),
                         choices.streams != 0);
    product().Lower(program.loops(), Completed(choices), loop.Factors());
    return std::move(program).Finish();
  }

 private:
  const BlockedProduct& product() const { return costs_.product(); }

  Choices Completed(Choices choices) const {
    constexpr int64_t kStepsInAChunk = 8;
    choices.slice = product().depth;
    choices.unroll = kStepsInAChunk;
    return choices;
  }

  CodedProduct form_;
  ProductCosts costs_;
};

}  // namespace

std::unique_ptr<Sketch> FitCoded(const Workload& workload, const Target& target) {
  const std::optional<CodedProduct> form = MatchCodedProduct(workload);
  return form ? MakeSketch(CodedSketch(*form, target)) : nullptr;
}

}  // namespace tunesmith
