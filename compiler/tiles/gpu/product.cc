#include "compiler/tiles/gpu/product.h"

#include "compiler/expr/size.h"
#include "compiler/forms/constants.h"

namespace tunesmith {
namespace {

bool IsZero(const Expr& e) { return e.op() == Op::kConstant && e->value.real() == 0; }

}  // namespace

std::optional<GpuProduct> MatchGpuProduct(const Workload& workload, const GpuModel& gpu) {
  const std::optional<Contraction> form = MatchContraction(workload);
  if (!form || !form->is_regular() || !IsFloat(form->nest.term.dtype()) ||
      (IsGuarded(form->a) && !IsZero(form->a.arg(2))))
    return std::nullopt;
  const auto size = [](const Axes& axes) { return *AsInteger(Product(ExtentsOf(axes))); };
  return GpuProduct{*form,
                    gpu,
                    size(form->batch),
                    PointsIn(form->rows),
                    size({form->column}),
                    size(form->nest.reduced),
                    PacksAtCompileTime(workload, SourceOf(form->b))};
}

}  // namespace tunesmith
