#include "compiler/graph/builder.h"

#include <algorithm>

#include "compiler/graph/extract.h"
#include "compiler/workload/evaluate.h"

namespace tunesmith {
namespace {

// A larger result is left for the model to compute when it runs.
constexpr int64_t kMaxFoldedBytes = int64_t{1} << 31;

std::optional<Tensor> Fold(const Node& node) {
  const std::optional<Dims> dims = AsDims(node.output()->shape);
  if (!dims || node.kind == Node::Kind::kRoutine) return std::nullopt;
  const int64_t elements = CheckedElementCount(*dims);
  if (elements == 0) return Tensor(node.output()->dtype, *dims);

  std::vector<Tensor> inputs;
  for (const ValueRef& input : node.inputs) {
    if (!input->constant) return std::nullopt;
    inputs.push_back(*input->constant);
  }
  if (node.kind == Node::Kind::kReshape) return inputs[0].Reshaped(*dims);
  if (elements * SizeOf(node.output()->dtype) > kMaxFoldedBytes) return std::nullopt;
  return Evaluate(WorkloadOf(node), inputs).Reshaped(*dims);
}

}  // namespace

ValueRef GraphBuilder::Add(Node node) {
  if (std::optional<Tensor> folded = Fold(node)) return NewConstant(std::move(*folded));
  node.origin = origin_;
  return nodes_.emplace_back(std::move(node)).output();
}

Expr GraphBuilder::NewSize() const { return Variable(fmt::format("n{}", nodes_.size())); }

Expr Access::Broadcast(const Exprs& at) const {
  Exprs indices(at.end() - std::ssize(shape), at.end());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (IsInteger(shape[axis], 1)) indices[axis] = 0;
  }
  return (*this)(indices);
}

Definition::Definition(GraphBuilder& graph, std::string name, std::string attributes, Values inputs)
    : graph_(graph) {
  Operation operation{std::move(name), std::move(attributes)};
  for (int index = 0; index < inputs.size(); ++index) operation.arguments.push_back({false, index});
  node_.operations = {std::move(operation)};
  node_.inputs = std::move(inputs);
}

Access Definition::input(int index) const {
  return {index + 1, node_.inputs[index]->dtype, node_.inputs[index]->shape};
}

Access Definition::Temporary(Stage stage) {
  stage.operand = static_cast<int>(1 + node_.inputs.size() + node_.temporaries.size());
  Access access{stage.operand, stage.value.dtype(), ExtentsOf(stage.spatial)};
  node_.temporaries.push_back(NewValue(access.dtype, access.shape));
  node_.stages.push_back(std::move(stage));
  return access;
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
