#pragma once

#include <string_view>
#include <vector>

#include "compiler/graph/graph.h"

// The checks that many operators' shape rules share. Each refuses what does not pass.

namespace tunesmith {

int RankOf(const ValueRef& value);
void ExpectRankAtLeast(const ValueRef& value, int rank);
void ExpectSameType(const Values& values);
void ExpectShape(const ValueRef& value, const Shape& shape, std::string_view what);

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
std::string ToString(const AxisSet& set);  // "2,3"

// The items at the axes that are in the set, and at those that are not.
Exprs Within(const AxisSet& set, const Exprs& items);
Exprs Without(const AxisSet& set, const Exprs& items);

// `items` with those at the set's axes replaced by `replacements` in turn.
Exprs Replace(const AxisSet& set, Exprs items, const Exprs& replacements);

Exprs Sublist(const Exprs& items, size_t begin, size_t end = SIZE_MAX);
Exprs Concatenate(std::initializer_list<Exprs> lists);

Shape BroadcastShapes(const Shape& a, const Shape& b);
void ExpectBroadcastsTo(const ValueRef& value, const Shape& shape, std::string_view what);

}  // namespace tunesmith
