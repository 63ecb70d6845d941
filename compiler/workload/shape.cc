#include "compiler/workload/shape.h"

#include <algorithm>
#include <numeric>

#include "compiler/expr/size.h"

namespace tunesmith {

Shape ToShape(const Dims& dims) { return {dims.begin(), dims.end()}; }

std::optional<Dims> AsDims(const Shape& shape) {
  Dims dims;
  for (const Expr& dim : shape) {
    const std::optional<int64_t> size = AsInteger(dim);
    if (!size) return std::nullopt;
    dims.push_back(*size);
  }
  return dims;
}

bool Same(const Shape& a, const Shape& b) { return std::ranges::equal(a, b, SameSize); }

AxisOrder RowMajorOrder(size_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisOrder ChannelsLastOrder(size_t rank, int channel_axis) {
  AxisOrder order = RowMajorOrder(rank);
  std::rotate(order.begin() + channel_axis, order.begin() + channel_axis + 1, order.end());
  return order;
}

Exprs DenseStrides(const Shape& shape, const AxisOrder& order) {
  Exprs strides(shape.size());
  Expr stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride = stride * shape[*axis];
  }
  return strides;
}

Exprs RowMajorStrides(const Shape& shape) {
  return DenseStrides(shape, RowMajorOrder(shape.size()));
}

AxisOrder OrderOf(const Exprs& strides) {
  AxisOrder order = RowMajorOrder(strides.size());
  std::ranges::stable_sort(order, std::greater(), [&](int axis) { return Nominal(strides[axis]); });
  return order;
}

bool SameLayout(const Shape& shape, const Exprs& a, const Exprs& b) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!IsInteger(shape[axis], 1) && !SameSize(a[axis], b[axis])) return false;
  }
  return true;
}

Exprs BroadcastIndices(const Shape& shape, const Exprs& at) {
  Check(shape.size() <= at.size(), "a tensor has too many dimensions to broadcast");
  Exprs indices(at.end() - std::ssize(shape), at.end());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (IsInteger(shape[axis], 1)) indices[axis] = 0;
  }
  return indices;
}

Expr OffsetOf(const Exprs& indices, const Exprs& strides) {
  Expr offset = 0;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    offset = offset + indices[axis] * strides[axis];
  }
  return offset;
}

}  // namespace tunesmith
