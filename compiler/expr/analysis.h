#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/expr/expr.h"

namespace tunesmith {

// Calls `visit` once for each distinct node of `e`, arguments first.
void Visit(const Expr& e, const std::function<void(const Expr&)>& visit);

// The distinct nodes of `e` that apply `op`.
Exprs FindAll(const Expr& e, Op op);

// Rebuilds `e` from the leaves up, with each node replaced by what `change` makes of it.
Expr Rewrite(const Expr& e, const std::function<Expr(const Expr&)>& change);

// Pairs of a variable and its value.
using Bindings = std::vector<std::pair<Expr, Expr>>;
Bindings Bind(const Exprs& variables, const Exprs& values);
Bindings operator+(Bindings a, const Bindings& b);
Expr Substitute(const Expr& e, const Bindings& bindings);
Exprs Substitute(const Exprs& list, const Bindings& bindings);

bool DependsOn(const Expr& e, const Expr& variable);

// How much the index `e` grows when `variable` grows by one, if that is the same everywhere.
std::optional<Expr> StrideOf(const Expr& e, const Expr& variable);
std::optional<int64_t> FixedStrideOf(const Expr& e, const Expr& variable);

// A variable that runs from zero up to an extent.
struct Axis {
  Expr variable;
  Expr extent;
};
using Axes = std::vector<Axis>;

Axes operator+(Axes a, const Axes& b);
Axes AxesOver(const Exprs& extents, std::string_view prefix);
Exprs VariablesOf(const Axes& axes);
Exprs ExtentsOf(const Axes& axes);
bool DependsOnAny(const Expr& e, const Axes& axes);
Expr Product(const Exprs& factors);

// The position of `indices` in row-major order, and back.
Expr Ravel(const Exprs& indices, const Exprs& extents);
Exprs Unravel(const Expr& position, const Exprs& extents);

// The least and the greatest value of an index that is linear in axes of fixed extent.
struct Interval {
  int64_t min = 0;
  int64_t max = 0;
};
std::optional<Interval> BoundsOf(const Expr& e, const Axes& axes);

// The conditions that `condition` joins with And.
Exprs Conjuncts(const Expr& condition);

}  // namespace tunesmith
