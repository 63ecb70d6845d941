#include <algorithm>
#include <cmath>

#include "compiler/expr/size.h"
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

// Whether a node's elements are all among those of its first input, or else a pad's fill.
bool OnlyMoves(const Node& node) {
  return node.Is<kind::Reshape>() || node.Is("gather") || node.Is("resample") || node.Is("pad") ||
         node.Is("max_pool") || (node.Is(kind::Compute::Form::kView) && !node.Is("expand"));
}

bool HasFill(const Node& node) { return node.Is("pad") && node.inputs.size() > 1; }

// Such a node on other integers.
ValueRef Moved(GraphBuilder& graph, const Node& node, const ValueRef& integers,
               const ValueRef& fill) {
  const DType dtype = integers->dtype;
  Values inputs = node.inputs;
  inputs[0] = integers;
  if (HasFill(node)) inputs[1] = fill;
  return Restaged(graph, node, inputs, [&](Stage stage) {
    const Expr padding = HasFill(node) ? Read(2, dtype, {}) : Identity(Reducer::kMax, {dtype});
    stage = RewriteReads(std::move(stage), [&](const Expr& read) {
      return SourceOf(read) == 1 ? Read(1, dtype, IndicesOf(read), read->padded ? padding : Expr())
                                 : read;
    });
    if (stage.reducer != Reducer::kNone) stage.value = stage.total = Variable("total", {dtype});
    return stage;
  });
}

ValueRef Concatenated(GraphBuilder& graph, const Node& concat, const Values& parts) {
  return Restaged(graph, concat, parts, [&](Stage stage) {
    stage.value = Read(SourceOf(stage.value), parts[0]->dtype, IndicesOf(stage.value));
    return stage;
  });
}

// Null unless the parameters go along one axis, which the reshape leaves as it is.
ValueRef Reshaped(GraphBuilder& graph, ops::Quantized x, const Shape& shape) {
  for (ValueRef* parameter : {&x.scale, &x.zero}) {
    if (*parameter == nullptr) continue;
    const Expr size = Product((*parameter)->shape);
    const auto own = std::ranges::find_if((*parameter)->shape, std::bind_front(SameSize, size));
    if (own == (*parameter)->shape.end()) return nullptr;
    const Expr inner = Product(Exprs(
        x.integers->shape.end() - ((*parameter)->shape.end() - own) + 1, x.integers->shape.end()));
    size_t axis = 0;
    while (axis < shape.size() &&
           !(SameSize(shape[axis], size) && SameSize(Product(Sublist(shape, axis + 1)), inner)))
      ++axis;
    if (axis == shape.size()) return nullptr;
    *parameter = ops::Reshape(graph, *parameter, With(Shape(shape.size() - axis, 1), 0, size));
  }
  return ops::Dequantize(graph, {ops::Reshape(graph, x.integers, shape), x.scale, x.zero});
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
  const auto any = OnlyMoves(node) ? QuantizedIn(rewriter, node.inputs[0]) : std::nullopt;
  if (!any || SizeOf(any->integers->dtype) > 2) return nullptr;
  const std::optional<ops::Quantized> x = PerTensor(graph, *any);
  if (!x && node.Is<kind::Reshape>()) return Reshaped(graph, *any, node.output()->shape);
  if (!x) return node.Is("transpose") ? Transposed(graph, node, *any) : nullptr;
  if ((node.Is("max_pool") && !(NumberIn(x->scale) > 0)) ||
      (HasFill(node) && NumberIn(node.inputs[1]) != 0))
    return nullptr;
  const ValueRef zero = x->zero ? x->zero : ops::Number(x->integers->dtype, 0);
  return ops::Dequantize(graph, {Moved(graph, node, x->integers, zero), x->scale, x->zero});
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
  return Concatenated(graph, *concat, parts);
}

// Every processor multiplies unsigned bytes by signed weights best, so activations become those.
// The flip back to signed ones moves on until a zero point can take it in.
ValueRef MakeUnsigned(Rewriter& rewriter, const Node& node) {
  GraphBuilder& graph = rewriter.graph();
  if (IsRounding(node) && node.output()->dtype == DType::kI8)
    return FlipSign(graph, ops::ToIntegers(graph, node.inputs[0], FlipSign(graph, node.inputs[1])));
  Values flipped;
  for (const ValueRef& input : node.inputs) {
    const std::optional<Node> flip = rewriter.MakerOf(input, "flip_sign");
    if (!flip) break;
    flipped.push_back(flip->inputs[0]);
  }
  if (flipped.empty()) return nullptr;
  if (OnlyMoves(node)) {
    const ValueRef fill = HasFill(node) ? FlipSign(graph, node.inputs[1]) : nullptr;
    return FlipSign(graph, Moved(graph, node, flipped[0], fill));
  }
  if (node.Is("concat") && flipped.size() == node.inputs.size())
    return FlipSign(graph, Concatenated(graph, node, flipped));
  if (!node.Is("dequantize") && !node.Is("centre")) return nullptr;
  const auto [integers, scale, zero] = InputsOf(node);
  const ValueRef moved = FlipSign(graph, zero ? zero : ops::Number(integers->dtype, 0));
  return scale ? ops::Dequantize(graph, {flipped[0], scale, moved})
               : ops::Centre(graph, flipped[0], moved);
}

}  // namespace

void KeepIntegers(Graph& graph) {
  Rewriter::Apply(graph, [](Rewriter& rewriter, const Node& node) {
    return IsRounding(node) ? RoundEarlier(rewriter, node) : DequantizeLater(rewriter, node);
  });
  Rewriter::Apply(graph, MakeUnsigned);
}

}  // namespace tunesmith
