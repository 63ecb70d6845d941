#pragma once

#include <string_view>
#include <vector>

#include "compiler/graph/builder.h"

// The checks that many operators' shape rules share. Each refuses what does not pass.

namespace tunesmith {

int RankOf(const ValueRef& value);
void ExpectRankAtLeast(const ValueRef& value, int rank);
void ExpectSameType(const Values& values);
void ExpectRank(const ValueRef& value, int rank);
void ExpectIntegers(const ValueRef& value, std::string_view what);
// Returns `value`, unless it is missing or a sequence.
ValueRef ExpectTensor(ValueRef value, std::string_view what);
// Checks that `indices` has the rank of `x`, and is no larger on any axis but one.
void RequireWithinButFor(GraphBuilder& graph, const ValueRef& indices, const ValueRef& x, int axis);

Expr AllEqual(const Shape& a, const Shape& b);
// Refuses a product that is past the limit on elements, before it can overflow.
Expr CheckedProduct(const Exprs& sizes);

// For an index that was checked when the model ran. Those that a measurement makes up are not.
inline Expr InRange(const Expr& index, const Expr& size) { return Min(index, size - 1); }

// A size that must not depend on the data.
int64_t Fixed(const Expr& dim);
Dims Fixed(const Shape& shape);

// An axis that may count from the end, as one that counts from the start.
int NormalizeAxis(int64_t axis, int rank);

Dims AllAxes(size_t rank);  // 0, 1, 2 and so on.

// For each of `rank` axes, whether it is among `axes`, which must be distinct.
using AxisSet = std::vector<bool>;
AxisSet ToAxisSet(const Dims& axes, int rank);
AxisSet AxesFrom(int first, int rank);
Dims Listed(const AxisSet& set);

// The items at the axes that are in the set, and at those that are not.
Exprs Within(const AxisSet& set, const Exprs& items);
Exprs Without(const AxisSet& set, const Exprs& items);

// `items` with those at the set's axes replaced by `replacements` in turn.
Exprs Replace(const AxisSet& set, Exprs items, const Exprs& replacements);

Exprs Sublist(const Exprs& items, size_t begin, size_t end = SIZE_MAX);
Exprs Concatenate(std::initializer_list<Exprs> lists);

Exprs With(Exprs items, size_t position, const Expr& item);
// `items` with `count` of them, from `position` on, replaced by others.
Exprs Spliced(const Exprs& items, size_t position, size_t count, const Exprs& others);
}  // namespace tunesmith
