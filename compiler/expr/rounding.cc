#include "compiler/expr/rounding.h"

#include "compiler/expr/analysis.h"

namespace tunesmith {
namespace {

// The float32 numbers around this one are the integers, and their low bits count from it.
constexpr double kWhole = 0x1.8p23;

}  // namespace

Expr RoundInto(DType dtype, const Expr& x, const Expr& zero, std::pair<double, double> bounds) {
  const Expr single = x.dtype() == DType::kF32 ? x : Cast(DType::kF32, Round(x));
  const Expr moved = (single + kWhole) + Cast(DType::kF32, zero);
  return Cast(dtype,
              Bitcast(DType::kI32, Min(kWhole + bounds.second, Max(kWhole + bounds.first, moved))));
}

Exprs RoundedIn(const Expr& e) {
  Exprs rounded;
  for (const Expr& sum : FindAll(e, Op::kAdd)) {
    if (Same(sum.arg(1), Cast(DType::kF32, kWhole))) rounded.push_back(sum.arg(0));
  }
  return rounded;
}

std::vector<DType> TypesRoundedInto(const Expr& e) {
  std::vector<DType> types;
  for (const Expr& cast : FindAll(e, Op::kCast)) {
    if (cast.arg(0).op() == Op::kBitcast && cast.arg(0).arg(0).op() == Op::kMin)
      types.push_back(cast.dtype());
  }
  return types;
}

}  // namespace tunesmith
