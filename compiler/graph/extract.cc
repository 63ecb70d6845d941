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

Exprs FreeVariablesOf(const Workload& workload) {
  Exprs free;
  Exprs bound;
  const auto collect = [&](const Exprs& list) {
    for (const Expr& e : list) {
      if (!e.defined() || e.op() == Op::kConstant) continue;
      for (const Expr& variable : FindAll(e, Op::kVariable)) {
        const auto is_it = [&](const Expr& other) { return other.get() == variable.get(); };
        if (std::ranges::none_of(bound, is_it) && std::ranges::none_of(free, is_it)) {
          free.push_back(variable);
        }
      }
    }
  };
  for (const Operand& operand : workload.operands) {
    collect(operand.shape);
    collect(operand.strides);
  }
  for (const Stage& stage : workload.stages) {
    bound = VariablesOf(stage.spatial + stage.reduced);
    bound.push_back(stage.total);
    collect(stage.at);
    collect({stage.term, stage.value});
  }
  return free;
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
  return Join(operations, " ") + " -> " + TypeText(*node.output());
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
  workload.sizes = FreeVariablesOf(workload);
  return workload;
}

}  // namespace tunesmith
