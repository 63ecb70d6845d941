#include "compiler/tiles/arithmetic.h"

#include "compiler/tiles/costs.h"

namespace tunesmith {
namespace {

LeftOperand AsItLies(const Contraction& form, const Axes& rows, const Slices& slices,
                     const Bindings& others) {
  return InPlace(form.a, rows, slices, others);
}

Arithmetic::Right InPanels(ProgramBuilder& program, const Contraction& form, const Panels& panels,
                           int lanes, bool streams) {
  if (form.has_open_depth())
    return [=, &form](const Expr& first) { return InPlace(form, panels, lanes, first); };
  return std::bind_front(&PackedPanels::From, PackPanels(program, form, panels, lanes, streams));
}

}  // namespace

std::optional<Arithmetic> ArithmeticFor(const Contraction& form, const Target& target) {
  const DType sums = form.nest.term.dtype();
  const int lanes = LanesOf(target, sums);
  if (IsFloat(sums)) return Arithmetic{FusedMultiplyAdd(sums, lanes), AsItLies, InPanels};
  if (SizeOf(sums) == 4) return Arithmetic{MultiplyThenAdd(sums, lanes), AsItLies, InPanels};
  return std::nullopt;
}

}  // namespace tunesmith
