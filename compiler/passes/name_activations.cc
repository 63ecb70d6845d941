#include <unordered_map>

#include "compiler/ops/primitive.h"
#include "compiler/passes/passes.h"

namespace tunesmith {
namespace {

// Follows values back through the nodes that made them. Each step returns null if it does not fit,
// or is given null.
class Makers {
 public:
  explicit Makers(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (node.outputs.size() == 1) makers_.emplace(node.output(), &node);
    }
  }

  Values OperandsOf(const ValueRef& value, std::string_view operation) const {
    const auto maker = makers_.find(value);
    return maker != makers_.end() && maker->second->Is(operation) ? maker->second->inputs
                                                                  : Values();
  }

  // The x of `x operation number`.
  ValueRef Undo(const ValueRef& value, std::string_view operation, float number) const {
    const auto is_number = [&](const ValueRef& operand) {
      return operand->constant && operand->constant->size() == 1 &&
             operand->constant->ToVector<double>()[0] == number;
    };
    const Values operands = OperandsOf(value, operation);
    if (operands.size() != 2) return nullptr;
    if (is_number(operands[1])) return operands[0];
    const bool commutes = operation == "add" || operation == "mul";
    return commutes && is_number(operands[0]) ? operands[1] : nullptr;
  }

 private:
  std::unordered_map<ValueRef, const Node*> makers_;
};

// The x of x * clip(x + 3, 0, 6) / 6, where either the gate or the product is divided.
ValueRef ArgumentOfHardSwish(const Makers& makers, const ValueRef& result) {
  const auto undivided = [&](const ValueRef& value) {
    const ValueRef dividend = makers.Undo(value, "div", 6);
    return dividend ? dividend : makers.Undo(value, "mul", 1.0F / 6);
  };
  const ValueRef product = undivided(result);
  const Values factors = makers.OperandsOf(product ? product : result, "mul");
  for (size_t side = 0; side < factors.size(); ++side) {
    const ValueRef gate = product ? factors[side] : undivided(factors[side]);
    const ValueRef shifted = makers.Undo(makers.Undo(gate, "at_most", 6), "at_least", 0);
    const ValueRef& x = factors[1 - side];
    if (makers.Undo(shifted, "add", 3) == x && Same(x->shape, result->shape)) return x;
  }
  return nullptr;
}

}  // namespace

void NameActivations(Graph& graph) {
  const Makers makers(graph);
  Values arguments;
  for (const Node& node : graph.nodes) {
    const bool fits = node.Is("div") || node.Is("mul");
    arguments.push_back(fits ? ArgumentOfHardSwish(makers, node.output()) : nullptr);
  }
  for (size_t index = 0; index < arguments.size(); ++index) {
    if (!arguments[index] || arguments[index]->constant || arguments[index]->dtype != DType::kF32)
      continue;
    Node& node = graph.nodes[index];
    std::vector<Node> named;
    GraphBuilder builder(named, node.origin);
    ops::Invoke(builder, "hard_swish", {arguments[index]});
    named.at(0).outputs = node.outputs;
    node = std::move(named[0]);
  }
}

}  // namespace tunesmith
