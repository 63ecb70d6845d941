#include <ranges>

#include "compiler/passes/gpu_passes.h"
#include "compiler/passes/reapplied.h"
#include "compiler/passes/rewriter.h"

namespace tunesmith {
namespace {

bool CanTakeScale(const Node& node) {
  return node.stages().size() == 1 && !node.Is(kind::Compute::Form::kView);
}

ValueRef ScaleEarlier(Rewriter& rewriter, const Node& node) {
  if (!node.Is("mul") && !node.Is("div")) return nullptr;
  const int side = node.inputs[0]->constant ? 1 : 0;
  const ValueRef& number = node.inputs[1 - side];
  ValueRef x = node.inputs[side];
  if (!number->constant || number->constant->size() != 1 || x->dtype != node.output()->dtype ||
      !Same(x->shape, node.output()->shape))
    return nullptr;

  std::vector<Node> views;
  for (;; x = views.back().inputs[0]) {
    const std::optional<Node> maker = rewriter.MakerOf(x);
    if (!maker || rewriter.UsesOf(x) > 1) return nullptr;
    if (!views.empty() && CanTakeScale(*maker)) break;
    if (!maker->Is<kind::Reshape>() && !maker->Is("transpose")) return nullptr;
    views.push_back(*maker);
  }

  Values inputs(2, NewConstant(number->constant->Reshaped({})));
  inputs[side] = x;
  x = Reapplied(rewriter.graph(), node, inputs);
  for (const Node& view : std::views::reverse(views))
    x = Restaged(rewriter.graph(), view, {x}, std::identity());
  return x;
}

}  // namespace

void ScaleBeforeViews(Graph& graph) { Rewriter::Apply(graph, ScaleEarlier); }

}  // namespace tunesmith
