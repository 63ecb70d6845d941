#include "compiler/passes/rewriter.h"

namespace tunesmith {

std::optional<Node> Rewriter::MakerOf(const ValueRef& value) {
  for (; indexed_ < nodes_.size(); ++indexed_) {
    if (nodes_[indexed_].Is<kind::Compute>() || nodes_[indexed_].Is<kind::Reshape>())
      makers_.emplace(nodes_[indexed_].output(), indexed_);
  }
  const auto maker = makers_.find(value);
  return maker == makers_.end() ? std::nullopt : std::optional(nodes_[maker->second]);
}

std::optional<Node> Rewriter::MakerOf(const ValueRef& value, std::string_view operation) {
  std::optional<Node> maker = MakerOf(value);
  return maker && maker->Is(operation) ? maker : std::nullopt;
}

void Rewriter::Run(Graph& graph, const Rule& rule) {
  for (const Node& node : graph.nodes) {
    for (const ValueRef& input : node.inputs) ++uses_[input];
  }
  for (const Port& output : graph.outputs) ++uses_[output.value];

  for (Node& node : graph.nodes) {
    for (ValueRef& input : node.inputs) Replace(input);
    RewriteBodies(node, rule);
    builder_.origin = node.origin;
    const bool is_plain = node.Is<kind::Compute>() || node.Is<kind::Reshape>();
    if (const ValueRef other = is_plain ? rule(*this, node) : nullptr) {
      replacements_[node.output()] = other;
      uses_[other] += uses_[node.output()];
    } else {
      nodes_.push_back(std::move(node));
    }
  }
  for (Port& output : graph.outputs) Replace(output.value);
  graph.nodes = std::move(nodes_);
}

void Rewriter::RewriteBodies(Node& node, const Rule& rule) {
  for (Graph& body : node.bodies()) {
    Rewriter inner;
    for (size_t index = node.carried(); index < node.inputs.size(); ++index) {
      if (node.inputs[index]->constant)
        inner.replacements_[body.inputs[index].value] = node.inputs[index];
    }
    inner.Run(body, rule);
  }
}

void Rewriter::Replace(ValueRef& value) const {
  if (const auto other = replacements_.find(value); other != replacements_.end())
    value = other->second;
}

ValueRef Restaged(GraphBuilder& graph, Node node, const Values& inputs,
                  const std::function<Stage(Stage)>& change) {
  Operation& operation = node.operations[0];
  operation = OperationOn(inputs.size(), operation.name, operation.attributes);
  node.inputs = inputs;
  DType dtype = inputs[0]->dtype;
  if (node.Is<kind::Compute>()) {
    for (Stage& stage : node.compute().stages) stage = change(std::move(stage));
    dtype = node.stages().back().value.dtype();
  }
  node.outputs = {NewValue(dtype, node.output()->shape)};
  return graph.Add(std::move(node));
}

}  // namespace tunesmith
