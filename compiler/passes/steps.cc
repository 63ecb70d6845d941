#include "compiler/passes/steps.h"

#include "compiler/ops/shape_rules.h"
#include "compiler/passes/joining.h"

namespace tunesmith {
namespace {

Node MapNode(Operation operation, const ValueRef& input, const ValueRef& output,
             const std::function<Expr(const Exprs&)>& value) {
  return {.kind = kind::Compute{{Map(output->shape, value)}},
          .operations = {std::move(operation)},
          .inputs = {input},
          .outputs = {output}};
}

}  // namespace

// Rolled adds its second input. The key has that in `recur`, since an operation can name only
// earlier results.
Node Steps::State(const ValueRef& first, const ValueRef& state) const {
  return MapNode(OperationOn(1, "state"), first, state, [&](const Exprs& at) {
    return Select(Equal(index, 0), Read(1, state->dtype, at), Read(2, state->dtype, at));
  });
}

Node Steps::Each(const ValueRef& all, bool backwards) const {
  const ValueRef part = NewValue(all->dtype, Sublist(all->shape, 1));
  return MapNode(OperationOn(1, "each", {Flag("backwards", backwards)}), all, part, [&](Exprs at) {
    at.insert(at.begin(), backwards ? length - 1 - index : index);
    return Read(1, part->dtype, at, AsInteger(length) ? Expr() : Cast(part->dtype, 0));
  });
}

Node Steps::Rolled(std::vector<Node> body, int states, const Values& results) const {
  const Axis step{index, Max(length, 1)};
  Node last{
      .operations = {OperationOn(results.size(), "recur", {{"steps", length}, {"states", states}})},
      .inputs = results};
  Expr size = 0;
  for (int number = 0; number < results.size(); ++number) {
    const ValueRef& result = results[number];
    const bool is_state = number < states;
    if (is_state) body[number].inputs.push_back(result);
    Stage stage = Map(result->shape, [&](const Exprs& at) {
      const Expr made = Read(1 + number, result->dtype, at);
      if (!is_state || AsInteger(length)) return made;
      last.inputs.push_back(body[number].output());
      const Expr first = Read(static_cast<int>(last.inputs.size()), result->dtype, at);
      return Select(Equal(length, 0), first, made);
    });
    const Expr item = Product(result->shape);
    stage.at = {size + (is_state ? 0 : index * item) + Ravel(stage.at, result->shape)};
    last.compute().stages.push_back(std::move(stage));
    size = size + (is_state ? item : step.extent * item);
  }
  last.outputs = {NewValue(results[0]->dtype, {size})};
  body.push_back(std::move(last));
  Node node = Joined(body);
  node.compute().steps = {step};
  return node;
}

}  // namespace tunesmith
