#include "compiler/tiles/gpu/product.h"

#include "compiler/expr/size.h"

namespace tunesmith {
namespace {

bool IsZero(const Expr& e) { return e.op() == Op::kConstant && e->value.real() == 0; }

}  // namespace

Program GpuProduct::Lower(const std::function<void(ProgramBuilder&)>& lower) const {
  ProgramBuilder program(workload);
  for (size_t index = 0; index < workload.stages.size(); ++index) {
    if (index == stage) {
      lower(program);
    } else {
      const ThreadNest other(CanonicalNest(workload, workload.stages[index]), gpu);
      other.Lower(program.loops(), other.BestOptions());
    }
  }
  return std::move(program).Finish();
}

std::optional<GpuProduct> MatchGpuProduct(const Workload& workload, const GpuModel& gpu) {
  const std::optional<Contraction> form = MatchContraction(workload, FirstFactor::kInPlace);
  if (!form || (IsGuarded(form->a) && !IsZero(form->a.arg(2)))) return std::nullopt;
  const auto size = [](const Axes& axes) { return *AsInteger(Product(ExtentsOf(axes))); };
  GpuProduct product{*form,
                     gpu,
                     size(form->batch),
                     PointsIn(form->rows),
                     size({form->column}),
                     size(form->nest.reduced),
                     PacksAtCompileTime(workload, SourceOf(form->b))};
  for (size_t index = 0; index < workload.stages.size(); ++index) {
    if (index == form->stage) continue;
    const ThreadNest other(CanonicalNest(workload, workload.stages[index]), gpu);
    product.other_cycles += other.EstimateCycles(other.BestOptions());
  }
  return product;
}

}  // namespace tunesmith
