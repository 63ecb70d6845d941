#include "compiler/graph/definition.h"

#include <algorithm>

namespace tunesmith {

Access::Access(int number, const Value& value)
    : operand(number),
      stored(value.dtype),
      dtype(IsHalf(stored) ? DType::kF32 : stored),
      shape(value.shape) {}

Definition::Definition(GraphBuilder& graph, std::string name, std::string attributes, Values inputs)
    : graph_(graph) {
  Operation operation{std::move(name), std::move(attributes)};
  for (int index = 0; index < inputs.size(); ++index) {
    operation.arguments.push_back({false, index});
    if (inputs[index]->narrow) inputs[index] = inputs[index]->narrow;
  }
  node_.operations = {std::move(operation)};
  node_.inputs = std::move(inputs);
}

Access Definition::Temporary(Stage stage) {
  stage.operand = static_cast<int>(1 + node_.inputs.size() + node_.temporaries.size());
  node_.temporaries.push_back(NewValue(stage.value.dtype(), ExtentsOf(stage.spatial)));
  return {node_.stages.emplace_back(std::move(stage)).operand, *node_.temporaries.back()};
}

ValueRef Definition::Finish(Stage stage) {
  const DType dtype = stage.value.dtype();
  const Shape shape = ExtentsOf(stage.spatial);
  return Finish(dtype, shape, {std::move(stage)});
}

ValueRef Definition::Finish(DType dtype, const Shape& shape, std::vector<Stage> stages) {
  std::ranges::move(stages, std::back_inserter(node_.stages));
  node_.outputs = {NewValue(dtype, shape)};
  return graph_.Add(std::move(node_));
}

}  // namespace tunesmith
