// An append leaves the earlier items as they are, so whatever still reads the shorter stack may
// share its memory. Only two appends to one stack would clash. So just those go in place that lead
// from what a body is given to what it passes on, which are a single chain.

#include "compiler/ops/append.h"

#include <algorithm>
#include <ranges>

#include "compiler/ops/shape_rules.h"

namespace tunesmith::ops {
namespace {

Node AppendNode(Values inputs, const Shape& shape) {
  const ValueRef output = NewValue(inputs[0]->dtype, shape);
  return {.kind = kind::Append{},
          .operations = {OperationOn(inputs.size(), "append")},
          .inputs = std::move(inputs),
          .outputs = {output}};
}

// How an output of a body grows out of one of its inputs.
struct Chain {
  size_t input = 0;
  bool appends = false;
  std::vector<std::pair<ValueRef, ValueRef>> links;  // A stack, and the one that it extends.
  std::vector<std::pair<Graph*, size_t>> unchanged;  // The outputs of bodies that append nothing.

  void Include(const Chain& part) {
    appends |= part.appends;
    std::ranges::copy(part.links, std::back_inserter(links));
    std::ranges::copy(part.unchanged, std::back_inserter(unchanged));
  }
};

std::optional<Chain> ChainTo(Graph& body, size_t output);

// The same for an output of a node, and one of the node's inputs.
std::optional<Chain> ChainThrough(Node& node, size_t output) {
  if (node.Is<kind::Reshape>()) return Chain{};
  if (node.Is<kind::Append>()) return Chain{.appends = true};
  if (output < node.carried()) {
    std::optional<Chain> chain = ChainTo(node.bodies()[0], output);
    return chain && chain->input == output ? chain : std::nullopt;
  }
  if (!node.Is<kind::If>()) return std::nullopt;
  std::optional<Chain> chain = ChainTo(node.bodies()[0], output);
  const std::optional<Chain> other = ChainTo(node.bodies()[1], output);
  if (!chain || !other || chain->input != other->input) return std::nullopt;
  chain->Include(*other);
  return chain;
}

std::optional<Chain> ChainTo(Graph& body, size_t output) {
  Chain chain;
  ValueRef stack = body.outputs[output].value;
  for (Node& node : std::views::reverse(body.nodes)) {
    const auto made = std::ranges::find(node.outputs, stack);
    if (made == node.outputs.end()) continue;
    const std::optional<Chain> step = ChainThrough(node, made - node.outputs.begin());
    if (!step) return std::nullopt;
    chain.Include(*step);
    stack = node.inputs[step->input];
    if (!node.Is<kind::Reshape>()) chain.links.emplace_back(*made, stack);
  }
  chain.input = std::ranges::find(body.inputs, stack, &Port::value) - body.inputs.begin();
  if (chain.input == body.inputs.size()) return std::nullopt;
  if (chain.links.empty()) chain.unchanged.emplace_back(&body, output);
  return chain;
}

}  // namespace

ValueRef Append(GraphBuilder& graph, const ValueRef& stack, const ValueRef& item) {
  Node node =
      AppendNode({stack, item}, With(stack->shape, 0, graph.Dimension(stack->shape[0] + 1)));
  ValueRef longer = node.output();
  graph.Append(std::move(node));
  return longer;
}

void AppendInPlace(Node& loop) {
  for (int index = 0; index < loop.carried(); ++index) {
    const std::optional<Chain> chain = ChainThrough(loop, index);
    if (!chain || !chain->appends) continue;
    for (const auto& [longer, shorter] : chain->links) longer->extends = shorter;
    // A body that gave back its input would be made to copy it.
    for (const auto& [body, output] : chain->unchanged) {
      ValueRef& result = body->outputs[output].value;
      const Node& nothing = body->nodes.emplace_back(AppendNode({result}, result->shape));
      nothing.output()->extends = result;
      result = nothing.output();
    }
  }
}

}  // namespace tunesmith::ops
