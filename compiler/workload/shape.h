#pragma once

#include <optional>
#include <vector>

#include "compiler/expr/analysis.h"
#include "support/tensor.h"

namespace tunesmith {

// A dimension is an index expression. It is a constant unless it depends on the data.
using Shape = Exprs;

Shape ToShape(const Dims& dims);
std::optional<Dims> AsDims(const Shape& shape);
bool Same(const Shape& a, const Shape& b);

// The axes of a tensor from the outermost in memory to the innermost.
using AxisOrder = std::vector<int>;

AxisOrder RowMajorOrder(size_t rank);
AxisOrder ChannelsLastOrder(size_t rank, int channel_axis);

// The strides, in elements, of a tensor without gaps.
Exprs DenseStrides(const Shape& shape, const AxisOrder& order);
Exprs RowMajorStrides(const Shape& shape);

// The order that `strides` put the axes in.
AxisOrder OrderOf(const Exprs& strides);

// Whether two sets of strides place every element of `shape` alike.
bool SameLayout(const Shape& shape, const Exprs& a, const Exprs& b);

// The indices into `shape` that NumPy's broadcasting pairs with `at`.
Exprs BroadcastIndices(const Shape& shape, const Exprs& at);

Expr OffsetOf(const Exprs& indices, const Exprs& strides);

}  // namespace tunesmith
