#include <algorithm>
#include <cmath>

#include "compiler/ops/shared.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/quantized.h"

namespace tunesmith {
namespace {

// What a `quantize` node and the division before it do.
struct Rounding {
  ValueRef x;
  ValueRef scale;
  ValueRef zero;
};

// Every processor multiplies unsigned bytes by signed weights best, so activations become those.
ValueRef MakeUnsigned(Rewriter& rewriter, const Node& node) {
  GraphBuilder& graph = rewriter.graph();
  if (IsRounding(node) && node.output()->dtype == DType::kI8)
    return FlipSign(graph, ops::ToIntegers(graph, node.inputs[0], FlipSign(graph, node.inputs[1])));
  if (!node.Is("dequantize") && !node.Is("centre")) return nullptr;
  const auto [integers, scale, zero] = InputsOf(node);
  const std::optional<Node> flip = rewriter.MakerOf(integers, "flip_sign");
  if (!flip) return nullptr;
  const ValueRef moved = FlipSign(graph, zero ? zero : ops::Number(integers->dtype, 0));
  return scale ? ops::Dequantize(graph, {flip->inputs[0], scale, moved})
               : ops::Centre(graph, flip->inputs[0], moved);
}

// Whether a node's elements are all among those of its first input, or else zeros.
bool OnlyMoves(const Node& node, const ops::Quantized& x) {
  if (node.Is("max_pool")) return NumberIn(x.scale) > 0;
  if (node.Is("pad")) return node.inputs.size() == 1 || NumberIn(node.inputs[1]) == 0;
  return node.Is<kind::Reshape>() || node.Is("gather") || node.Is("resample") ||
         (node.Is(kind::Compute::Form::kView) && !node.Is("expand"));
}

ValueRef MovedAsIntegers(GraphBuilder& graph, const Node& node, const ops::Quantized& x) {
  const DType dtype = x.integers->dtype;
  Values inputs = node.inputs;
  inputs[0] = x.integers;
  if (node.Is("pad") && inputs.size() > 1) inputs[1] = x.zero ? x.zero : ops::Number(dtype, 0);
  return Restaged(graph, node, inputs, [&](Stage stage) {
    const Expr fill = node.Is("pad") ? Read(2, dtype, {}) : Identity(Reducer::kMax, {dtype});
    stage = RewriteReads(std::move(stage), [&](const Expr& read) {
      return SourceOf(read) == 1 ? Read(1, dtype, IndicesOf(read), read->padded ? fill : Expr())
                                 : read;
    });
    if (stage.reducer != Reducer::kNone) stage.value = stage.total = Variable("total", {dtype});
    return stage;
  });
}

ValueRef Transposed(GraphBuilder& graph, const Node& node, ops::Quantized x) {
  const Dims order = node.operations[0].attributes.Integers("perm").value();
  for (ValueRef* part : {&x.integers, &x.scale, &x.zero}) {
    if (*part == nullptr) continue;
    const Shape shape = Concatenate({Shape(order.size() - RankOf(*part), 1), (*part)->shape});
    *part = ops::Transpose(graph, ops::Reshape(graph, *part, shape), order);
  }
  return ops::Dequantize(graph, x);
}

ValueRef DequantizeLater(Rewriter& rewriter, const Node& node) {
  GraphBuilder& graph = rewriter.graph();
  const std::optional<ops::Quantized> any =
      node.inputs.empty() ? std::nullopt : QuantizedIn(rewriter, node.inputs[0]);
  if (!any || SizeOf(any->integers->dtype) > 2 || !OnlyMoves(node, *any)) return nullptr;
  if (const std::optional<ops::Quantized> x = PerTensor(graph, *any))
    return ops::Dequantize(graph, {MovedAsIntegers(graph, node, *x), x->scale, x->zero});
  return node.Is("transpose") ? Transposed(graph, node, *any) : nullptr;
}

// The integers that a rounding gives, if that takes no arithmetic. Otherwise null.
ValueRef Undone(Rewriter& rewriter, const Rounding& rounding) {
  // Past these, an integer times the scale may not be a normal number.
  constexpr double kLeastScale = 0x1p-100;
  constexpr double kMostScale = 0x1p100;
  const std::optional<ops::Quantized> x = QuantizedIn(rewriter, rounding.x);
  if (!x || x->integers->dtype != rounding.zero->dtype) return nullptr;
  const double scale = *NumberIn(rounding.scale);
  const bool is_same =
      NumberIn(x->scale) == scale && (x->zero ? NumberIn(x->zero) : 0.0) == NumberIn(rounding.zero);
  return is_same && std::abs(scale) > kLeastScale && std::abs(scale) < kMostScale ? x->integers
                                                                                  : nullptr;
}

ValueRef RoundEarlier(Rewriter& rewriter, const Node& node) {
  GraphBuilder& graph = rewriter.graph();
  const std::optional<Node> division = rewriter.MakerOf(node.inputs[0], "div");
  if (!division || !NumberIn(division->inputs[1]) || !NumberIn(node.inputs[1]) ||
      !Same(division->inputs[0]->shape, node.output()->shape))
    return nullptr;
  Rounding rounding{division->inputs[0], division->inputs[1], node.inputs[1]};
  const std::optional<Node> concat = rewriter.MakerOf(rounding.x, "concat");
  if (!concat || rewriter.UsesOf(rounding.x) > 1 ||
      !std::ranges::all_of(concat->inputs,
                           [&](const ValueRef& part) { return part->dtype == rounding.x->dtype; }))
    return Undone(rewriter, rounding);
  Values parts;
  for (const ValueRef& part : concat->inputs) {
    rounding.x = part;
    const ValueRef same = Undone(rewriter, rounding);
    parts.push_back(same ? same : ops::Quantize(graph, part, rounding.scale, rounding.zero));
  }
  return Restaged(graph, *concat, parts, [&](Stage stage) {
    stage.value = Read(SourceOf(stage.value), rounding.zero->dtype, IndicesOf(stage.value));
    return stage;
  });
}

}  // namespace

void KeepIntegers(Graph& graph) {
  Rewriter::Apply(graph, MakeUnsigned);
  Rewriter::Apply(graph, [](Rewriter& rewriter, const Node& node) {
    return IsRounding(node) ? RoundEarlier(rewriter, node) : DequantizeLater(rewriter, node);
  });
}

}  // namespace tunesmith
