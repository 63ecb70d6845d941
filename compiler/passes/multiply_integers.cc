#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "compiler/ops/shared.h"
#include "compiler/passes/byte_products.h"
#include "compiler/passes/passes.h"

namespace tunesmith {
namespace {

// A sum of so many products of centred bytes fits an int32, with a bias that `whole_steps` allows.
constexpr int64_t kDeepestSum = 1 << 15;

// Whether a constant has neither overflowed nor become subnormal. A pruned filter has a scale of 0.
bool KeepsDigits(const ValueRef& x) {
  return x->constant && std::ranges::all_of(x->constant->ToVector<float>(), [](float number) {
           return number == 0 || std::isnormal(number);
         });
}

class IntegerRules {
 public:
  ValueRef operator()(Rewriter& rewriter, const Node& node) {
    ValueRef result = Rewritten(rewriter, node);
    const auto is_stepped = [&](const ValueRef& input) { return stepped_.contains(input); };
    if (result || node.Is("dequantize") ||
        (node.Is(kind::Compute::Form::kElementwise) && IsFloat(node.output()->dtype) &&
         std::ranges::any_of(node.inputs, is_stepped)))
      stepped_.insert(result ? result : node.output());
    return result;
  }

 private:
  ValueRef Rewritten(Rewriter& rewriter, const Node& node) {
    if (IsRounding(node)) return Requantized(rewriter, node);
    if (node.Is("add")) return WithBias(rewriter, node);
    const std::optional<ProductNode> product = ProductNode::Of(node);
    return product ? OnBytes(rewriter, *product) : nullptr;
  }

  ValueRef OnBytes(Rewriter& rewriter, const ProductNode& product) {
    GraphBuilder& graph = rewriter.graph();
    const Node& node = product.node();
    const bool is_real = node.output()->dtype == DType::kF32;
    if (is_real && product.depth() > kDeepestSum) return nullptr;
    std::vector<ops::Quantized> factors;
    for (const int side : {0, 1}) {
      const auto x = QuantizedIn(rewriter, node.inputs[side], is_real ? "dequantize" : "centre");
      if (!x || !IsByte(x->integers->dtype) || !product.IsEvenAlongDepth(x->scale, side) ||
          !product.IsEvenAlongDepth(x->zero, side))
        return nullptr;
      factors.push_back(*x);
    }
    if (!is_real) return product.OnBytes(graph, factors[0], factors[1]);

    const auto scale_of = [&](int side) {
      return product.ForResults(graph, AsFloat(graph, factors[side].scale), side);
    };
    const ValueRef first_scale = scale_of(0);
    const ValueRef scale = ops::Mul(graph, first_scale, scale_of(1));
    if (scale->constant && !KeepsDigits(scale)) return nullptr;
    const ValueRef sums = product.OnBytes(graph, factors[0], factors[1]);
    own_sums_.insert(sums);
    return ops::Dequantize(graph, {sums, scale});
  }

  // A bias that is a whole number of the sums' steps joins them.
  ValueRef WithBias(Rewriter& rewriter, const Node& node) {
    GraphBuilder& graph = rewriter.graph();
    const ValueRef& x = node.inputs[0];
    const ValueRef& bias = node.inputs[1];
    if (!bias->constant || bias->dtype != x->dtype || rewriter.UsesOf(x) > 1 ||
        !Same(x->shape, node.output()->shape))
      return nullptr;
    if (x->dtype == DType::kI32) return Merged(rewriter, x, bias);
    const std::optional<ops::Quantized> sums = QuantizedIn(rewriter, x);
    if (!sums || own_sums_.erase(sums->integers) == 0 || !sums->scale->constant) return nullptr;
    const ValueRef steps = ops::Invoke(graph, "whole_steps", {bias, sums->scale});
    const auto is_nan = [](float count) { return std::isnan(count); };
    if (!steps->constant || std::ranges::any_of(steps->constant->ToVector<float>(), is_nan))
      return nullptr;
    const ValueRef whole = ops::Convert(graph, steps, DType::kI32);
    const ValueRef merged = Merged(rewriter, sums->integers, whole);
    return ops::Dequantize(graph,
                           {merged ? merged : ops::Add(graph, sums->integers, whole), sums->scale});
  }

  // Null unless `sums` has had a constant added already.
  static ValueRef Merged(Rewriter& rewriter, const ValueRef& sums, const ValueRef& constant) {
    const std::optional<Node> add = rewriter.MakerOf(sums, "add");
    if (!add || !add->inputs[1]->constant) return nullptr;
    GraphBuilder& graph = rewriter.graph();
    return ops::Add(graph, add->inputs[0], ops::Add(graph, add->inputs[1], constant));
  }

  // Spares the division, where what is rounded has been made of steps itself. That can move a
  // result only within rounding of a tie.
  ValueRef Requantized(Rewriter& rewriter, const Node& node) const {
    GraphBuilder& graph = rewriter.graph();
    const std::optional<Node> division = rewriter.MakerOf(node.inputs[0], "div");
    if (!division) return nullptr;
    const ValueRef& x = division->inputs[0];
    const ValueRef& scale = division->inputs[1];
    if (!stepped_.contains(x) || x->dtype != DType::kF32 || scale->dtype != DType::kF32 ||
        !KeepsDigits(scale) || !Same(x->shape, node.output()->shape))
      return nullptr;
    std::optional<ops::Quantized> source = QuantizedIn(rewriter, x);
    if (rewriter.UsesOf(x) > 1 || (source && !source->scale->constant)) source.reset();
    const ValueRef factor = ops::Div(
        graph, source ? AsFloat(graph, source->scale) : ops::Number(DType::kF32, 1), scale);
    if (!KeepsDigits(factor)) return nullptr;
    return ops::ToIntegers(graph,
                           source ? ops::Dequantize(graph, {source->integers, factor, source->zero})
                                  : ops::Mul(graph, x, factor),
                           node.inputs[1]);
  }

  std::unordered_set<ValueRef> stepped_;   // Made from integers, element by element.
  std::unordered_set<ValueRef> own_sums_;  // That have room for a bias.
};

}  // namespace

void MultiplyIntegers(Graph& graph) { Rewriter::Apply(graph, IntegerRules()); }

}  // namespace tunesmith
