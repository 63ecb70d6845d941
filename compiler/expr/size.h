#pragma once

#include <optional>
#include <string>

#include "compiler/expr/analysis.h"

namespace tunesmith {

// Algebra on sizes: integers and conditions that a model's plan computes, from variables that it
// finds at run time. Such variables have distinct names.

// A variable from 0 to `most`. Any other integer variable may take any value.
Expr SizeVariable(std::string name, int64_t most);

// The values that a size or a condition can take, or more.
Interval RangeOf(const Expr& size);

// An equal expression: a sum of products in a fixed order, with every comparison settled that the
// ranges of the variables settle. So n + (100 - n) is 100.
Expr Canonical(const Expr& size);

// Whether two sizes are sure to be equal.
bool SameSize(const Expr& a, const Expr& b);

// a / b, if algebra shows that nothing remains.
std::optional<Expr> ExactQuotient(const Expr& a, const Expr& b);

// What a size comes to for middling values of its variables. For estimates and layouts.
int64_t Typical(const Expr& size);

// An integer or bool expression of any width as a size, if it consists of nothing that a plan
// cannot compute, and nothing in it can wrap around.
std::optional<Expr> AsSize(const Expr& e);

// Whether an expression is short enough to be copied and compared freely, or within `times` that.
bool IsShort(const Expr& size, int times = 1);

// The points of some axes, with typical extents where they are not fixed.
double PointsIn(const Axes& axes);

}  // namespace tunesmith
