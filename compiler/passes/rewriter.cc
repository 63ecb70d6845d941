#include "compiler/passes/rewriter.h"

#include <algorithm>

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
    std::vector<Node> first;
    for (size_t index = node.carried(); index < node.inputs.size(); ++index) {
      if (const ValueRef own = Remade(node.inputs[index], first))
        inner.replacements_[body.inputs[index].value] = own;
    }
    body.nodes.insert(body.nodes.begin(), first.begin(), first.end());
    inner.Run(body, rule);
  }
}

// A constant as it is, or a view of dequantised weights as further `nodes` make it. Otherwise null.
ValueRef Rewriter::Remade(const ValueRef& value, std::vector<Node>& nodes) {
  if (value->constant) return value;
  std::optional<Node> maker = MakerOf(value);
  const auto is_constant = [](const ValueRef& input) { return input->constant.has_value(); };
  if (!maker || !SizesUsedBy(*maker).empty()) return nullptr;
  if (maker->Is<kind::Reshape>() || maker->Is(kind::Compute::Form::kView)) {
    if (maker->inputs[0]->constant) return nullptr;
    maker->inputs[0] = Remade(maker->inputs[0], nodes);
    if (!maker->inputs[0]) return nullptr;
  } else if (!maker->Is("dequantize") || !std::ranges::all_of(maker->inputs, is_constant)) {
    return nullptr;
  }
  maker->outputs = {NewValue(value->dtype, value->shape)};
  return nodes.emplace_back(*std::move(maker)).output();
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
