#include "compiler/graph/definition.h"

#include <algorithm>

#include "compiler/graph/facts.h"

namespace tunesmith {

Access::Access(int number, const Value& value)
    : operand(number),
      stored(value.dtype),
      dtype(IsHalf(stored) ? DType::kF32 : stored),
      shape(value.shape) {}

Definition::Definition(GraphBuilder& graph, std::string name, OpAttributes attributes,
                       const Values& inputs)
    : graph_(graph) {
  node_.operations = {OperationOn(inputs.size(), std::move(name), std::move(attributes))};
  for (const ValueRef& input : inputs) node_.inputs.push_back(AsStored(input));
}

Access Definition::Temporary(Stage stage) {
  stage.operand = static_cast<int>(1 + node_.inputs.size() + compute().temporaries.size());
  compute().temporaries.push_back(NewValue(stage.value.dtype(), ExtentsOf(stage.spatial)));
  return {compute().stages.emplace_back(std::move(stage)).operand, *compute().temporaries.back()};
}

ValueRef Definition::Finish(Stage stage) {
  const DType dtype = stage.value.dtype();
  const Shape shape = ExtentsOf(stage.spatial);
  return Finish(dtype, shape, {std::move(stage)});
}

ValueRef Definition::Finish(DType dtype, const Shape& shape, std::vector<Stage> stages) {
  std::ranges::move(stages, std::back_inserter(compute().stages));
  node_.outputs = {NewValue(dtype, shape)};
  if (folds_) return graph_.Add(std::move(node_));
  ValueRef output = node_.output();
  graph_.Append(std::move(node_));
  return output;
}

}  // namespace tunesmith
