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

// Whether `size` is sure to be 1 if `other` is.
bool IsOneWhenever(const Expr& size, const Expr& other);

// What a size comes to for middling values of its variables. For orders of axes.
int64_t Nominal(const Expr& size);

// Another variable with the same name and range, that estimates take for `value`.
Expr Expecting(const Expr& variable, int64_t value);

// What a size comes to for the values that are expected, or else middling. For estimates.
int64_t Typical(const Expr& size);

// Whether a size may turn out to be anything, as that of an input may and that of a strip may not.
bool IsOpenEnded(const Expr& size);

// Whether an index is made of numbers and size variables alone.
bool IsSize(const Expr& index);

// An integer or bool expression of any width as a size, if it consists of nothing that a plan
// cannot compute, and nothing in it can wrap around.
std::optional<Expr> AsSize(const Expr& e);

// Whether an expression is short enough to be copied and compared freely, or within `times` that.
bool IsShort(const Expr& size, int times = 1);

// Whether an index that is linear in `axes` is sure not to be negative, and to be less than `size`.
bool NeverNegative(const Expr& index, const Axes& axes);
bool StaysBelow(const Expr& index, const Expr& size, const Axes& axes);

// The points of some axes, with typical extents where they are not fixed.
double PointsIn(const Axes& axes);

}  // namespace tunesmith
