#include <unordered_set>

#include "compiler/graph/extract.h"

namespace tunesmith {
namespace {

void VerifyValues(const Graph& graph) {
  std::unordered_set<const Value*> written;
  const auto expect_written = [&](const ValueRef& value) {
    Check(OwnerOf(value)->constant || written.contains(OwnerOf(value).get()),
          "a value is read before it is written");
  };
  for (const Port& input : graph.inputs) written.insert(input.value.get());
  for (const Node& node : graph.nodes) {
    for (const ValueRef& input : node.inputs) expect_written(input);
    if (node.Is<kind::Compute>()) Verify(WorkloadOf(node));
    for (const Graph& body : node.bodies()) {
      Check(body.inputs.size() == node.inputs.size() && body.outputs.size() == node.outputs.size(),
            "a body does not match its node");
      VerifyValues(body);
    }
    for (const ValueRef& output : node.outputs) {
      Check(written.insert(OwnerOf(output).get()).second || output->owner,
            "a value is written twice");
    }
  }
  for (const Port& output : graph.outputs) expect_written(output.value);
}

void VerifySizes(const Graph& graph) {
  std::unordered_set<const ExprNode*> found;
  for (const Port& input : graph.inputs) {
    for (const Expr& dim : input.value->shape) found.insert(dim.get());
    // A cache's strides have its room.
    for (const Expr& size : FindAll(Product(input.value->strides), Op::kVariable))
      found.insert(size.get());
  }
  for (const Node& node : graph.nodes) {
    for (const Expr& size : SizesUsedBy(node))
      Check(found.contains(size.get()), "a size is used before it is found");
    for (const Expr& size : node.found) found.insert(size.get());
  }
}

}  // namespace

void Verify(const Graph& graph) {
  VerifyValues(graph);
  VerifySizes(graph);
}

}  // namespace tunesmith
