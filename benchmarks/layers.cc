#include "benchmarks/layers.h"

#include "compiler/ops/basic.h"
#include "compiler/ops/operators.h"

namespace tunesmith {

Tensor Noise(const Dims& dims) {
  Tensor tensor(DType::kF32, dims);
  FillRandomly(DType::kF32, tensor.data(), tensor.size(), -1, 1, 0);
  return tensor;
}

Model ModelOf(const Layer& layer) {
  ImportedModel imported;
  GraphBuilder graph(imported.graph.nodes, layer.name);
  const ValueRef x = NewValue(DType::kF32, ToShape(layer.Image()));
  const Attributes attributes = {{"pads", Dims(4, layer.taps / 2)},
                                 {"strides", Dims(2, layer.stride)},
                                 {"group", layer.groups}};
  const Values inputs = {ops::MoveAxis(graph, x, 3, 1), NewConstant(Noise(layer.Weights()))};
  const ValueRef y = Call(graph, 21, inputs, {true}, attributes).Apply(*FindOperator("Conv"))[0];
  imported.graph.inputs = {{"x", x}};
  imported.graph.outputs = {{"y", ops::MoveAxis(graph, y, 1, 3)}};
  return Prepare(std::move(imported));
}

}  // namespace tunesmith
