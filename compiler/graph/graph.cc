#include "compiler/graph/graph.h"

#include <unordered_map>
#include <unordered_set>

#include "compiler/graph/extract.h"
#include "support/text.h"

namespace tunesmith {

ValueRef NewValue(DType dtype, Shape shape) {
  Dims fixed;
  for (const Expr& dim : shape) fixed.push_back(AsInteger(dim).value_or(1));
  CheckedElementCount(fixed);
  Exprs strides = RowMajorStrides(shape);
  return std::make_shared<Value>(
      Value{.dtype = dtype, .shape = std::move(shape), .strides = std::move(strides)});
}

ValueRef NewConstant(Tensor tensor) {
  ValueRef value = NewValue(tensor.dtype(), ToShape(tensor.dims()));
  value->constant = std::move(tensor);
  return value;
}

bool IsRowMajor(const Value& value) {
  return SameLayout(value.shape, value.strides, RowMajorStrides(value.shape));
}

std::string ToString(const Graph& graph) {
  std::unordered_map<const Value*, size_t> numbers;
  const auto number = [&](const ValueRef& value) {
    return numbers.try_emplace(value.get(), numbers.size()).first->second;
  };
  const auto name = [&](const ValueRef& value) {
    if (!value->owner) return fmt::format("v{}", number(value));
    return fmt::format("v{}+{}", number(value->owner), ToString(value->offset));
  };
  const auto names = [&](const Values& values) {
    std::vector<std::string> parts;
    for (const ValueRef& value : values) parts.push_back(name(value));
    return Join(parts, ", ");
  };

  std::string text;
  for (const Port& input : graph.inputs) {
    text += fmt::format("input {} {}: {}\n", Quoted(input.name), name(input.value),
                        TypeText(*input.value));
  }
  for (const Node& node : graph.nodes) {
    const std::string inputs = names(node.inputs);
    text +=
        fmt::format("{} <- {}: {}  # {}\n", names(node.outputs), inputs, KeyOf(node), node.origin);
  }
  for (const Port& output : graph.outputs) {
    text += fmt::format("output {} {}\n", Quoted(output.name), name(output.value));
  }
  return text;
}

void Verify(const Graph& graph) {
  std::unordered_set<const Value*> written;
  const auto expect_written = [&](const ValueRef& value) {
    Check(OwnerOf(value)->constant || written.contains(OwnerOf(value).get()),
          "a value is read before it is written");
  };
  for (const Port& input : graph.inputs) written.insert(input.value.get());
  for (const Node& node : graph.nodes) {
    for (const ValueRef& input : node.inputs) expect_written(input);
    if (!node.stages.empty()) Verify(WorkloadOf(node));
    for (const ValueRef& output : node.outputs) {
      Check(written.insert(OwnerOf(output).get()).second || output->owner,
            "a value is written twice");
    }
  }
  for (const Port& output : graph.outputs) expect_written(output.value);
}

}  // namespace tunesmith
