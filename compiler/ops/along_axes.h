#pragma once

#include <functional>

#include "compiler/ops/shape_rules.h"

namespace tunesmith {

// A stage that reduces `element` over some axes of `shape`. They stay, with a size of one.
inline Stage ReduceAlong(
    const Shape& shape, const AxisSet& axes, Reducer reducer,
    const std::function<Expr(const Exprs& at)>& element,
    const std::function<Expr(const Exprs& at, const Expr& total)>& finish = {}) {
  return Reduce(
      Replace(axes, shape, Shape(shape.size(), 1)), reducer, Within(axes, shape),
      [&](const Exprs& at, const Exprs& within) { return element(Replace(axes, at, within)); },
      finish);
}

inline Stage MeanAlong(const Shape& shape, const AxisSet& axes,
                       const std::function<Expr(const Exprs& at)>& element) {
  return ReduceAlong(shape, axes, Reducer::kSum, element, [&](const Exprs&, const Expr& total) {
    return total / Cast(total.dtype(), Product(Within(axes, shape)));
  });
}

}  // namespace tunesmith
