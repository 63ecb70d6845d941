#include "compiler/ops/shape_rules.h"

#include <algorithm>

#include "compiler/graph/facts.h"
#include "compiler/graph/refusals.h"
#include "support/text.h"

namespace tunesmith {

int RankOf(const ValueRef& value) { return static_cast<int>(value->shape.size()); }

void ExpectRankAtLeast(const ValueRef& value, int rank) {
  if (RankOf(value) < rank) {
    Refuse("an input of shape {} needs at least {}", ToString(value->shape),
           Count(rank, "dimension"));
  }
}

void ExpectSameType(const Values& values) {
  for (const ValueRef& value : values) {
    if (value->dtype != values[0]->dtype) {
      Refuse("its inputs mix {} and {}", Name(values[0]->dtype), Name(value->dtype));
    }
  }
}

void ExpectRank(const ValueRef& value, int rank) {
  if (RankOf(value) != rank)
    Refuse("an input of shape {} must have {}", ToString(value->shape), Count(rank, "dimension"));
}

void ExpectIntegers(const ValueRef& value, std::string_view what) {
  if (IsFloat(value->dtype) || value->dtype == DType::kBool)
    Refuse("{} is {}, and must be an integer", what, Name(value->dtype));
  if (IsNarrow(value->dtype))
    Refuse("{} is {}, and must be an integer of 8 bits or more", what, Name(value->dtype));
}

ValueRef ExpectTensor(ValueRef value, std::string_view what) {
  if (!value) Refuse("{} is missing", what);
  if (FactsOf(value).sequence) Refuse("{} is a sequence, and must be a tensor", what);
  return value;
}

void RequireWithinButFor(GraphBuilder& graph, const ValueRef& indices, const ValueRef& x,
                         int axis) {
  Expr within = Bool(RankOf(indices) == RankOf(x));
  for (int other = 0; other < std::min(RankOf(indices), RankOf(x)); ++other) {
    if (other != axis) within = And(within, LessEqual(indices->shape[other], x->shape[other]));
  }
  graph.Require(within, "indices {} do not fit the data {}", {indices->shape, x->shape});
}

Expr AllEqual(const Shape& a, const Shape& b) {
  Expr equal = Bool(a.size() == b.size());
  for (size_t axis = 0; axis < std::min(a.size(), b.size()); ++axis)
    equal = And(equal, Equal(a[axis], b[axis]));
  return equal;
}

Expr CheckedProduct(const Exprs& sizes) {
  Dims fixed;
  for (const Expr& size : sizes) fixed.push_back(AsInteger(size).value_or(1));
  CheckedElementCount(fixed);
  return Product(sizes);
}

int64_t Fixed(const Expr& dim) {
  const std::optional<int64_t> size = AsInteger(dim);
  if (!size)
    throw NotConstant("it needs a size at compile time that depends on the data or on an open size",
                      {}, {dim});
  return *size;
}

Dims Fixed(const Shape& shape) {
  Dims dims;
  for (const Expr& dim : shape) dims.push_back(Fixed(dim));
  return dims;
}

int NormalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    Refuse("axis {} is out of range for {}", axis, Count(rank, "dimension"));
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims AllAxes(size_t rank) {
  const AxisOrder axes = RowMajorOrder(rank);
  return {axes.begin(), axes.end()};
}

AxisSet ToAxisSet(const Dims& axes, int rank) {
  AxisSet set(rank);
  for (const int64_t axis : axes) {
    if (set[NormalizeAxis(axis, rank)]) Refuse("the axes {} name one twice", ToString(axes));
    set[NormalizeAxis(axis, rank)] = true;
  }
  return set;
}

AxisSet AxesFrom(int first, int rank) {
  AxisSet set(rank);
  std::fill(set.begin() + first, set.end(), true);
  return set;
}

Dims Listed(const AxisSet& set) {
  Dims axes;
  for (int axis = 0; axis < set.size(); ++axis) {
    if (set[axis]) axes.push_back(axis);
  }
  return axes;
}

Exprs Within(const AxisSet& set, const Exprs& items) {
  Exprs kept;
  for (size_t axis = 0; axis < items.size(); ++axis) {
    if (set[axis]) kept.push_back(items[axis]);
  }
  return kept;
}

Exprs Without(const AxisSet& set, const Exprs& items) {
  AxisSet others = set;
  others.flip();
  return Within(others, items);
}

Exprs Replace(const AxisSet& set, Exprs items, const Exprs& replacements) {
  auto next = replacements.begin();
  for (size_t axis = 0; axis < items.size(); ++axis) {
    if (set[axis]) items[axis] = *next++;
  }
  return items;
}

Exprs Sublist(const Exprs& items, size_t begin, size_t end) {
  Exprs part;
  for (size_t i = begin; i < std::min(end, items.size()); ++i) part.push_back(items[i]);
  return part;
}

Exprs Concatenate(std::initializer_list<Exprs> lists) {
  Exprs all;
  for (const Exprs& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Exprs With(Exprs items, size_t position, const Expr& item) {
  items[position] = item;
  return items;
}

Exprs Spliced(const Exprs& items, size_t position, size_t count, const Exprs& others) {
  return Concatenate({Sublist(items, 0, position), others, Sublist(items, position + count)});
}

}  // namespace tunesmith
