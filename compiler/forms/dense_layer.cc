#include "compiler/forms/dense_layer.h"

#include "compiler/expr/size.h"
#include "compiler/forms/constants.h"

namespace tunesmith {

std::optional<Contraction> MatchDenseLayer(const Workload& workload) {
  constexpr int64_t kLeastSide = 96;
  if (!HasOnlyOpenSizes(workload)) return std::nullopt;
  std::optional<Contraction> form = MatchContraction(workload);
  if (!form || !form->is_regular() || !form->batch.empty() || form->nest.reduced.size() != 1 ||
      IsGuarded(form->a) || form->a.dtype() != DType::kF32 || form->b.dtype() != DType::kF32 ||
      !PacksAtCompileTime(workload, SourceOf(form->b)))
    return std::nullopt;
  const Axis& depth = form->nest.reduced[0];
  const bool fits = FixedStrideOf(form->a.arg(0), depth.variable) == 1 &&
                    IsInteger(depth.extent % kDenseBlock, 0) &&
                    RangeOf(Product(ExtentsOf(form->rows))).max >= kLeastDenseRows &&
                    AsInteger(Min(depth.extent, form->column.extent)) >= kLeastSide;
  return fits ? form : std::nullopt;
}

}  // namespace tunesmith
