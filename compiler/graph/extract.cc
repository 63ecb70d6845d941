#include "compiler/graph/extract.h"

#include <algorithm>

#include "support/text.h"

namespace tunesmith {
namespace {

std::string Compact(const Exprs& list) {
  std::string text = ToString(list);
  std::erase(text, ' ');
  return text;
}

// An axis of one element has no meaningful stride, so it must not tell two workloads apart.
Exprs CanonicalStrides(const Value& value) {
  Exprs strides = value.strides;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (IsInteger(value.shape[axis], 1)) strides[axis] = 0;
  }
  return strides;
}

Operand ToOperand(const ValueRef& value, Operand::Role role) {
  return {role, value->dtype, value->shape, CanonicalStrides(*value)};
}

}  // namespace

std::string TypeText(const Value& value) {
  const std::string text = fmt::format("{}{}{}", value.constant ? "const " : "",
                                       ShortName(value.dtype), Compact(value.shape));
  if (IsRowMajor(value)) return text;
  const size_t rank = value.shape.size();
  if (rank >= 3 && rank <= 5 &&
      SameLayout(value.shape, value.strides,
                 DenseStrides(value.shape, ChannelsLastOrder(rank, 1)))) {
    constexpr std::string_view kChannelsLast[] = {"nwc", "nhwc", "ndhwc"};
    return fmt::format("{}:{}", text, kChannelsLast[rank - 3]);
  }
  return fmt::format("{}:strides{}", text, Compact(CanonicalStrides(value)));
}

std::string KeyOf(const Node& node) {
  std::vector<std::string> operations;
  for (const Operation& operation : node.operations) {
    std::vector<std::string> arguments;
    for (const auto [is_result, index] : operation.arguments) {
      arguments.push_back(is_result ? fmt::format("%{}", index) : TypeText(*node.inputs[index]));
    }
    operations.push_back(fmt::format("{}({}{}{})", operation.name, Join(arguments, ", "),
                                     operation.attributes.empty() ? "" : "; ",
                                     operation.attributes));
  }
  std::vector<std::string> results;
  for (const ValueRef& output : node.outputs) results.push_back(TypeText(*output));
  return Join(operations, " ") + " -> " + Join(results, ", ");
}

Workload WorkloadOf(const Node& node) {
  using enum Operand::Role;
  Workload workload{.key = KeyOf(node), .stages = node.stages};
  workload.operands.push_back(ToOperand(node.output(), kOutput));
  for (const ValueRef& input : node.inputs) {
    workload.operands.push_back(ToOperand(input, input->constant ? kConstant : kInput));
  }
  for (const ValueRef& temporary : node.temporaries) {
    workload.operands.push_back(ToOperand(temporary, kTemporary));
  }
  workload.sizes = SizesUsedBy(node);
  return workload;
}

}  // namespace tunesmith
