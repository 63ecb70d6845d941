#pragma once

#include <functional>
#include <string>

#include "compiler/workload/shape.h"

namespace tunesmith {

enum class Reducer : uint8_t { kNone, kSum, kProduct, kMax, kMin };

// The total of no terms, and a total with one more. Max and min keep a NaN.
Expr Identity(Reducer reducer, Type type);
Expr Combine(Reducer reducer, const Expr& total, const Expr& term);

// One loop nest, with no order to its loops. At every point of the spatial axes:
//
//   total = the reduction of `term` over the reduced axes     (if there is a reducer)
//   operand[at] = value
struct Stage {
  Axes spatial;
  int operand = 0;
  Exprs at;
  Expr value;

  Reducer reducer = Reducer::kNone;
  Axes reduced;
  Expr term;
  Expr total;  // A variable.
};

// A stage that sets each element of a tensor to a function of its indices.
Stage Map(const Shape& shape, const std::function<Expr(const Exprs& at)>& value);

// A stage that sets each element to a reduction over `window`, passed through `finish` if given.
Stage Reduce(const Shape& shape, Reducer reducer, const Shape& window,
             const std::function<Expr(const Exprs& at, const Exprs& within)>& term,
             const std::function<Expr(const Exprs& at, const Expr& total)>& finish = {});

// Replaces each read in a stage's term and value.
Stage RewriteReads(Stage stage, const std::function<Expr(const Expr& read)>& change);
Exprs ReadsOf(const Stage& stage);
Stage Substituted(Stage stage, const Bindings& bindings);
// With `numbers[n]` for each operand n that it reads or writes.
Stage Renumbered(Stage stage, const std::vector<int>& numbers);

// Whether the order of its reduction changes its result.
bool RoundsSums(const Stage& stage);

std::string ToString(const Stage& stage);

}  // namespace tunesmith
