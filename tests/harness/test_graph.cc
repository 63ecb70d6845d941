#include "tests/harness/test_graph.h"

#include <algorithm>
#include <map>

#include "compiler/expr/size.h"
#include "compiler/graph/extract.h"
#include "compiler/ops/operators.h"

namespace tunesmith {

ValueRef TestGraph::Input(const Dims& dims, DType dtype) { return OpenInput(ToShape(dims), dtype); }

Expr TestGraph::Open(const Dims& samples) {
  const std::string name = "S" + std::to_string(model_.open.size());
  model_.open.push_back({SizeVariable(name, runtime::kMaxOpenSize), name, samples, samples[0]});
  return model_.open.back().size;
}

ValueRef TestGraph::OpenInput(const Shape& shape, DType dtype) {
  std::vector<Port>& inputs = model_.graph.inputs;
  inputs.push_back({"x" + std::to_string(inputs.size()), NewValue(dtype, shape)});
  return inputs.back().value;
}

ValueRef TestGraph::Weights(const Dims& dims, DType dtype) {
  return Weights(dims, dtype, -0.4, 0.5);
}

ValueRef TestGraph::Weights(const Dims& dims, DType dtype, double low, double high) {
  Tensor tensor(dtype, dims);
  FillRandomly(dtype, tensor.data(), tensor.size(), low, high, ++seed_);
  return NewConstant(tensor);
}

ValueRef TestGraph::Integers(const Dims& values) {
  return NewConstant(Tensor::Of(DType::kI64, {std::ssize(values)}, values));
}

ValueRef TestGraph::Apply(const std::string& op, const Values& inputs,
                          const Attributes& attributes) {
  return Call(builder_, 21, inputs, {true}, attributes).Apply(*FindOperator(op))[0];
}

Model TestGraph::Finish(const Values& outputs, Passes passes) {
  for (const ValueRef& output : outputs) model_.graph.outputs.push_back({"y", output});
  return Prepare(std::move(model_), {}, passes);
}

Model TestGraph::FinishCopy(const ValueRef& output, Passes passes) const {
  ImportedModel copy = model_;
  copy.graph.outputs = {{"y", output}};
  std::map<ValueRef, ValueRef> twins;
  const auto part = [&](ValueRef& value) {
    value = twins.try_emplace(value, std::make_shared<Value>(*value)).first->second;
  };
  for (Port& input : copy.graph.inputs) part(input.value);
  for (Node& node : copy.graph.nodes) {
    for (Values* values : {&node.inputs, &node.outputs}) std::ranges::for_each(*values, part);
  }
  part(copy.graph.outputs[0].value);
  return Prepare(std::move(copy), {}, passes);
}

Model DenseModel(int64_t rows, int64_t depth, int64_t columns) {
  TestGraph graph;
  return graph.Finish(
      {graph.Apply("MatMul", {graph.Input({rows, depth}), graph.Weights({depth, columns})})});
}

std::vector<std::string> KeysOf(const Model& model) {
  std::vector<std::string> keys;
  for (const Node& node : model.graph.nodes) keys.push_back(ToString(KeyOf(node)));
  return keys;
}

}  // namespace tunesmith
