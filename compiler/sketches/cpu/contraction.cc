// Dense layers, batched matrix products and convolutions that mix channels: a blocked product,
// after a copy of its first factor if that has padding, or is not as the micro-kernel takes it.

#include "compiler/sketches/cpu/product_decisions.h"
#include "compiler/tiles/arithmetic.h"
#include "compiler/tiles/costs.h"
#include "compiler/tiles/product_costs.h"
#include "compiler/tiles/vector_nest.h"

namespace tunesmith {
namespace {

class ContractionSketch {
 public:
  static constexpr std::string_view kName = "contraction";
  static constexpr int kVersion = 4;

  using Choices = ProductChoices;

  ContractionSketch(const Arithmetic& arithmetic, const Target& target)
      : arithmetic_(arithmetic), costs_({arithmetic.form, arithmetic.kernel, target}) {
    const Contraction& form = arithmetic.form;
    // Strips pack once for many runs, and count that themselves.
    if (HasOnlyOpenSizes(form.workload))
      copy_cycles_ = PackingCycles(form, target) / target.threads;
    if (!form.copy) return;
    copy_.emplace(*form.copy, target);
    copy_cycles_ += copy_->EstimateCycles(copy_->BestOptions()) +
                    HandoverCycles(target, form.workload.operands.back());
  }

  Decisions<Choices> Declare() const { return DecisionsOf(product()); }
  void Legalize(Choices& choices) const { product().Legalize(choices); }
  double EstimateCycles(const Choices& choices) const {
    return copy_cycles_ + costs_.Cycles(choices);
  }

  Program Lower(const Choices& choices) const {
    const Contraction& form = product().form;
    ProgramBuilder program(form.workload);
    if (copy_) copy_->Lower(program.loops(), copy_->BestOptions());
    product().Lower(
        program.loops(), choices,
        arithmetic_.Factors(program, product().PanelsFor(choices), choices.streams != 0));
    // Columns that do not fill a vector have no panel.
    if (const Panels panels = product().PanelsFor(choices); panels.overlapped.defined()) {
      const VectorNest narrow(form.nest, product().target);
      program.loops().If(Less(panels.overlapped, panels.lanes),
                         [&] { narrow.Lower(program.loops(), narrow.BestOptions()); });
    }
    return std::move(program).Finish();
  }

 private:
  const BlockedProduct& product() const { return costs_.product(); }

  Arithmetic arithmetic_;
  ProductCosts costs_;
  std::optional<VectorNest> copy_;
  double copy_cycles_ = 0;
};

}  // namespace

std::unique_ptr<Sketch> FitContraction(const Workload& workload, const Target& target) {
  const std::optional<Arithmetic> arithmetic = ArithmeticFor(workload, target);
  if (!arithmetic || (arithmetic->form.has_open_depth() &&
                      RangeOf(arithmetic->form.column.extent).max < arithmetic->kernel.sums.lanes))
    return nullptr;
  return MakeSketch(ContractionSketch(*arithmetic, target));
}

}  // namespace tunesmith
