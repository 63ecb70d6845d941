#include <algorithm>
#include <unordered_map>

#include "compiler/expr/size.h"
#include "compiler/ops/shared.h"
#include "compiler/passes/gpu_passes.h"

namespace tunesmith {
namespace {

using Uses = std::unordered_map<const ExprNode*, int>;

// How many nodes and outputs need each size. A view's offset is only its own node's as yet.
Uses CountUses(const Graph& graph) {
  Uses uses;
  const auto count = [&](const Exprs& sizes) {
    for (const Expr& size : sizes) {
      for (const Expr& variable : FindAll(size, Op::kVariable)) ++uses[variable.get()];
    }
  };
  for (const Node& node : graph.nodes) count(SizesUsedBy(node));
  for (const Port& output : graph.outputs) count(output.value->shape);
  if (graph.proceed.defined()) count({graph.proceed});
  return uses;
}

int AxisOf(const Node& pick) {
  return static_cast<int>(pick.operations[0].attributes.Integers("axis").value()[0]);
}

// Whether the nodes start with what a Gather of one index comes to, and nothing else needs that.
bool StartWithPick(std::span<const Node> nodes, Uses& uses) {
  if (nodes.size() < 3 || !nodes[0].Is("read_size") || !nodes[1].Is<kind::Require>() ||
      !nodes[2].Is("pick"))
    return false;
  const Value& tensor = *nodes[0].inputs[0];
  const Expr& index = nodes[0].found[0];
  const int axis = AxisOf(nodes[2]);
  const Expr& size = nodes[2].inputs[0]->shape[axis];
  return tensor.shape.empty() && tensor.dtype != DType::kU64 && uses[index.get()] == 2 &&
         Same(nodes[1].sizes[0], Canonical(And(LessEqual(-size, index), Less(index, size)))) &&
         Same(nodes[2].stages()[0].value.arg(axis),
              Canonical(Select(Less(index, 0), index + size, index)));
}

void AddGather(std::vector<Node>& nodes, const Node& pick, const ValueRef& index) {
  GraphBuilder builder(nodes, pick.origin, "picked");
  builder.folds = false;
  const int axis = AxisOf(pick);
  const ValueRef& x = pick.inputs[0];
  ops::Invoke(builder, "gather", {x, ops::CheckedIndices(builder, index, {x->shape[axis]})},
              {{"axis", axis}}, {.is_half = IsHalf(x->dtype)});
  nodes.back().outputs = pick.outputs;
}

}  // namespace

void GatherPickedSlices(Graph& graph) {
  Uses uses = CountUses(graph);
  std::vector<Node> nodes;
  for (std::span<Node> rest = graph.nodes; !rest.empty();) {
    if (StartWithPick(rest, uses)) {
      AddGather(nodes, rest[2], rest[0].inputs[0]);
      rest = rest.subspan(3);
    } else {
      nodes.push_back(std::move(rest[0]));
      rest = rest.subspan(1);
    }
  }
  graph.nodes = std::move(nodes);
}

}  // namespace tunesmith
