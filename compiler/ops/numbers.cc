#include "compiler/ops/numbers.h"

#include <cfloat>
#include <cmath>

#include "compiler/ops/basic.h"

namespace tunesmith {

double LargestOf(DType dtype) {
  switch (dtype) {
    case DType::kF16: return 0x1.ffcp15;
    case DType::kBF16: return 0x1.fep127;
    case DType::kF32: return FLT_MAX;
    default: return DBL_MAX;
  }
}

double LargestBelow(double bound, DType dtype) {
  const auto rounded = [&](double x) {
    return Convert(Scalar::Real(x), DType::kF64, dtype).real();
  };
  // A step that doubles cannot pass over the neighbour.
  double below = rounded(bound);
  for (double step = DBL_TRUE_MIN; below >= bound && std::isfinite(step); step *= 2)
    below = rounded(bound - step);
  return below;
}

bool ProductFits(double a, double b, DType dtype) {
  const double size = std::abs(a * b);
  const double least = dtype == DType::kF64 ? DBL_MIN : FLT_MIN;
  return size <= LargestOf(dtype) && (size >= least || a == 0 || b == 0);
}

ValueRef ops::ToReal(GraphBuilder& graph, const ValueRef& x) {
  if (x->dtype == DType::kBool) Refuse("it cannot interpolate bool");
  if (IsFloat(x->dtype)) return x;
  return Convert(graph, x, SizeOf(x->dtype) == 1 ? DType::kF32 : DType::kF64);
}

ValueRef ops::ToNearest(GraphBuilder& graph, const ValueRef& x, DType dtype) {
  if (IsFloat(dtype) || dtype == DType::kBool || !IsFloat(x->dtype))
    return Convert(graph, x, dtype);
  return Invoke(graph, "nearest", {x}, {{"to", dtype}});
}

}  // namespace tunesmith
