#include "compiler/graph/folding.h"

#include <algorithm>

#include "compiler/expr/size.h"
#include "compiler/graph/extract.h"
#include "compiler/graph/facts.h"
#include "compiler/workload/evaluate.h"

namespace tunesmith {
namespace {

// A longer sum is left to a kernel, which is a thousand times as fast as the interpreter.
constexpr double kMaxFoldedTerms = 1 << 26;
// Nor is a larger tensor made out of much less: a broadcast stays a view, and the rest a kernel.
constexpr int64_t kMaxFoldedGrowth = 1 << 22;
// Elements are followed one by one only in a tensor that could be a shape, or a list of pads.
constexpr int64_t kMaxKnownElements = int64_t{2} * kMaxRank;

int64_t CountOf(const Exprs& extents) { return AsInteger(Product(extents)).value_or(INT64_MAX); }

bool HoldsSizes(const Node& node) {
  if (CountOf(node.output()->shape) > kMaxKnownElements) return false;
  if (node.Is<kind::Compute>() && !node.compute().temporaries.empty()) return false;
  const auto followed = [](const ValueRef& input) { return !FactsOf(input).elements.empty(); };
  return std::ranges::any_of(node.inputs, followed) || node.Is("sizes") ||
         (node.Is("concat") && !IsFloat(node.output()->dtype));
}

// Replaces each read of a known element. The reads that remain make the result unknown.
Expr WithKnownElements(const Node& node, const Expr& e) {
  return Rewrite(e, [&](const Expr& read) {
    if (read.op() != Op::kRead) return read;
    const ValueRef& input = node.inputs[SourceOf(read) - 1];
    const std::optional<Dims> at = AsDims(IndicesOf(read));
    const std::optional<Dims> dims = AsDims(input->shape);
    if (!at || !dims) return read;
    for (size_t axis = 0; axis < at->size(); ++axis) {
      if ((*at)[axis] < 0 || (*at)[axis] >= (*dims)[axis]) return read;
    }
    const Expr element = KnownElement(input, *AsInteger(Ravel(ToShape(*at), input->shape)));
    return element.defined() ? element : read;
  });
}

Bindings PointAt(const Axes& axes, int64_t position) {
  return Bind(VariablesOf(axes), Unravel(position, ExtentsOf(axes)));
}

Expr ElementAt(const Node& node, const Stage& stage, Bindings point) {
  if (stage.reducer != Reducer::kNone) {
    const int64_t terms = CountOf(ExtentsOf(stage.reduced));
    if (terms > kMaxKnownElements || IsFloat(stage.term.dtype())) return {};
    Expr total = Identity(stage.reducer, stage.term.type());
    for (int64_t term = 0; term < terms; ++term) {
      total = Combine(stage.reducer, total,
                      Substitute(stage.term, point + PointAt(stage.reduced, term)));
    }
    point.emplace_back(stage.total, total);
  }
  Expr value = WithKnownElements(node, Substitute(stage.value, point));
  if (value.op() == Op::kConstant) return value;
  if (!IsShort(value, 8)) return {};
  const std::optional<Expr> size = AsSize(value);
  if (!size) return {};
  const Expr canonical = Canonical(*size);
  return IsShort(canonical) ? Cast(value.dtype(), canonical) : Expr();
}

}  // namespace

bool CanFold(const Node& node) {
  const std::optional<Dims> dims = AsDims(node.output()->shape);
  if (!dims) return false;
  const int64_t elements = CheckedElementCount(*dims);
  if (elements == 0) return true;
  if (!std::ranges::all_of(node.inputs, [](const ValueRef& v) { return v->constant.has_value(); }))
    return false;
  int64_t given = 0;
  for (const ValueRef& input : node.inputs) given += input->constant->size();
  if (elements > std::max(kMaxFoldedGrowth, 2 * given)) return false;
  double terms = 0;
  for (const Stage& stage : node.stages()) {
    if (stage.reducer != Reducer::kNone) terms += PointsIn(stage.spatial + stage.reduced);
  }
  return terms <= kMaxFoldedTerms && SizesUsedBy(node).empty();
}

Tensor Fold(const Node& node) {
  const Dims dims = AsDims(node.output()->shape).value();
  if (CheckedElementCount(dims) == 0) return {node.output()->dtype, dims};
  std::vector<Tensor> inputs;
  for (const ValueRef& input : node.inputs) inputs.push_back(*input->constant);
  if (node.Is<kind::Reshape>()) return inputs[0].Reshaped(dims);
  return Evaluate(WorkloadOf(node), inputs).Reshaped(dims);
}

Exprs KnownElements(const Node& node) {
  if (!HoldsSizes(node)) return {};
  const Shape& shape = node.output()->shape;
  if (node.Is<kind::Reshape>()) return FactsOf(node.inputs[0]).elements;
  Exprs elements(CountOf(shape));
  for (const Stage& stage : node.stages()) {
    const int64_t points = CountOf(ExtentsOf(stage.spatial));
    if (points > kMaxKnownElements) return {};
    for (int64_t position = 0; position < points; ++position) {
      const Bindings point = PointAt(stage.spatial, position);
      const std::optional<int64_t> at = AsInteger(Ravel(Substitute(stage.at, point), shape));
      if (at) elements[*at] = ElementAt(node, stage, point);
    }
  }
  return std::ranges::any_of(elements, &Expr::defined) ? elements : Exprs();
}

}  // namespace tunesmith
