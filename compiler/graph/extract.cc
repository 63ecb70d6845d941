#include "compiler/graph/extract.h"

#include <algorithm>

namespace tunesmith {
namespace {

// Formulas lose their spaces.
Literals Compact(const Exprs& sizes) {
  Literals literals = ToLiterals(sizes);
  for (Literal& literal : literals) {
    if (auto* formula = std::get_if<std::string>(&literal)) std::erase(*formula, ' ');
  }
  return literals;
}

Operand ToOperand(const ValueRef& value, Operand::Role role) {
  return {role, value->dtype, value->shape, CanonicalStrides(*value), kWidestAccess, value->bound};
}

}  // namespace

Exprs CanonicalStrides(const Value& value) {
  Exprs strides = value.strides;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (IsInteger(value.shape[axis], 1)) strides[axis] = 0;
  }
  return strides;
}

TensorType TypeOf(const Value& value) {
  TensorType type{value.constant.has_value(), value.dtype, Compact(value.shape)};
  if (IsRowMajor(value)) return type;
  const size_t rank = value.shape.size();
  if (rank >= 3 && rank <= 5 &&
      SameLayout(value.shape, value.strides,
                 DenseStrides(value.shape, ChannelsLastOrder(rank, 1)))) {
    type.order = TensorType::Order::kChannelsLast;
  } else {
    type.order = TensorType::Order::kStrided;
    type.strides = Compact(CanonicalStrides(value));
  }
  return type;
}

WorkloadKey KeyOf(const Node& node, const Numerics& numerics) {
  WorkloadKey key{.operations = node.operations, .numerics = numerics};
  for (const ValueRef& input : node.inputs) key.inputs.push_back(TypeOf(*input));
  for (const ValueRef& output : node.outputs) key.results.push_back(TypeOf(*output));
  return key;
}

Workload WorkloadOf(const Node& node) {
  using enum Operand::Role;
  Workload workload{.key = ToString(KeyOf(node)), .stages = node.compute().stages};
  workload.operands.push_back(ToOperand(node.output(), kOutput));
  for (const ValueRef& input : node.inputs) {
    workload.operands.push_back(ToOperand(input, input->constant ? kConstant : kInput));
  }
  for (const ValueRef& temporary : node.compute().temporaries) {
    workload.operands.push_back(ToOperand(temporary, kTemporary));
  }
  workload.sizes = SizesUsedBy(node);
  workload.steps = node.compute().steps;
  return workload;
}

}  // namespace tunesmith
