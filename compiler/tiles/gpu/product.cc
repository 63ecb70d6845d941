#include "compiler/tiles/gpu/product.h"

#include <algorithm>
#include <cmath>

#include "compiler/expr/patterns.h"
#include "compiler/expr/size.h"
#include "compiler/forms/constants.h"
#include "support/arithmetic.h"

namespace tunesmith {

double GpuProduct::TileCount(int64_t tile_rows, int64_t tile_columns) const {
  return static_cast<double>(batches * CeilDiv(columns, tile_columns)) *
         std::max(1.0, std::ceil(row_count / static_cast<double>(tile_rows)));
}

std::optional<GpuProduct> MatchGpuProduct(const Workload& workload, const GpuModel& gpu) {
  const std::optional<Contraction> form = MatchContraction(workload);
  // The padding also stands in past the end of the depth, where a float has to be finite.
  if (!form || (IsFloat(form->nest.term.dtype()) && IsGuarded(form->a) && !IsZero(form->a.arg(2))))
    return std::nullopt;
  const auto size = [](const Axes& axes) {
    return std::max<int64_t>(1, Typical(Product(ExtentsOf(axes))));
  };
  return GpuProduct{*form,
                    gpu,
                    size(form->batch),
                    PointsIn(form->rows),
                    size({form->column}),
                    size(form->nest.reduced),
                    form->is_regular() && PacksAtCompileTime(workload, SourceOf(form->b))};
}

}  // namespace tunesmith
