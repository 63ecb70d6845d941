#include <algorithm>
#include <numeric>

#include "compiler/expr/size.h"
#include "compiler/ops/basic.h"
#include "compiler/ops/shape_rules.h"
#include "compiler/passes/gpu_passes.h"
#include "compiler/passes/rewriter.h"

namespace tunesmith {
namespace {

bool SameShape(const Shape& a, const Shape& b) { return std::ranges::equal(a, b, SameSize); }

ValueRef WithoutMerging(Rewriter& rewriter, const Node& node) {
  if (!node.Is<kind::Reshape>()) return nullptr;
  const std::optional<Node> transpose = rewriter.MakerOf(node.inputs[0], "transpose");
  const std::optional<Node> merge =
      transpose ? rewriter.MakerOf(transpose->inputs[0]) : std::nullopt;
  if (!merge || !merge->Is<kind::Reshape>()) return nullptr;
  const Dims order = transpose->operations[0].attributes.Integers("perm").value();
  const ValueRef& x = merge->inputs[0];
  const int merged = RankOf(x) - RankOf(merge->output()) + 1;
  if (merged < 2 || order.empty() || order[0] != 0 ||
      !SameShape(Sublist(x->shape, merged), Sublist(merge->output()->shape, 1)))
    return nullptr;

  Dims whole(merged);
  std::iota(whole.begin(), whole.end(), 0);
  Shape shape = Sublist(x->shape, 0, merged);
  for (const int64_t axis : std::span(order).subspan(1)) {
    whole.push_back(axis + merged - 1);
    shape.push_back(x->shape[whole.back()]);
  }
  if (!SameShape(shape, node.output()->shape)) return nullptr;
  return ops::Transpose(rewriter.graph(), x, whole);
}

}  // namespace

void TransposeUnmerged(Graph& graph) { Rewriter::Apply(graph, WithoutMerging); }

}  // namespace tunesmith
