#include <algorithm>

#include "compiler/forms/parts.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/quantized.h"

namespace tunesmith {
namespace {

// A sum of so many 16-bit integers fits 32 bits.
constexpr int64_t kMostSummed = 1 << 15;

// The node with more inputs. Its temporaries come after them.
Node WithInputs(Node node, const Values& more) {
  std::vector<int> numbers(OperandsOf(node).size());
  for (size_t operand = 0; operand < numbers.size(); ++operand)
    numbers[operand] = static_cast<int>(operand + (operand > node.inputs.size() ? more.size() : 0));
  for (Stage& stage : node.compute().stages) stage = Renumbered(std::move(stage), numbers);
  node.inputs.insert(node.inputs.end(), more.begin(), more.end());
  return node;
}

// A mean or an average pool adds up integers, and dequantises the total.
bool AddsUpIntegers(const Node& node, const Node& dequantize) {
  const Stage& stage = node.stages()[0];
  const auto is_scalar = [](const ValueRef& parameter) { return parameter->shape.empty(); };
  return node.stages().size() == 1 && node.inputs.size() == 1 && stage.reducer == Reducer::kSum &&
         stage.term.op() == Op::kRead && FindAll(stage.value, Op::kRead).empty() &&
         (!stage.term->padded || stage.term.args().back()->value.real() == 0) &&
         AsInteger(Product(ExtentsOf(stage.reduced))).value_or(INT64_MAX) <= kMostSummed &&
         std::all_of(dequantize.inputs.begin() + 1, dequantize.inputs.end(), is_scalar);
}

Stage SumOfIntegers(Stage stage, const ops::Quantized& x) {
  const DType dtype = x.integers->dtype;
  const Expr zero = x.zero ? Read(3, dtype, {}) : Cast(dtype, 0);
  const Expr total = Variable("total", {DType::kI32});
  const Expr centred =
      total - Cast(DType::kI32, zero) * Cast(DType::kI32, Product(ExtentsOf(stage.reduced)));
  const DType real = stage.total.dtype();
  stage.value = Substitute(
      stage.value, {{stage.total, Cast(real, centred) * Cast(real, Read(2, x.scale->dtype, {}))}});
  stage.total = total;
  stage.term =
      Cast(DType::kI32, Read(1, dtype, IndicesOf(stage.term), stage.term->padded ? zero : Expr()));
  return stage;
}

// A product or a window would dequantise each element many times.
bool CanDequantizeWithin(const Node& node, int operand) {
  return std::ranges::none_of(node.stages(), [&](const Stage& stage) {
    return IsProduct(stage) || Slides(stage) ||
           std::ranges::any_of(ReadsOf(stage), [&](const Expr& read) {
             return read->padded && SourceOf(read) == operand;
           });
  });
}

// The integers take the place of the input, and the scale and the zero point come last.
Node Inlined(const Node& reader, int input, const Node& dequantize) {
  const int first_added = static_cast<int>(reader.inputs.size()) + 1;
  Node node = WithInputs(reader, {dequantize.inputs.begin() + 1, dequantize.inputs.end()});
  node.inputs[input] = dequantize.inputs[0];
  const Stage formula =
      Renumbered(dequantize.stages()[0], {0, input + 1, first_added, first_added + 1});
  for (Stage& stage : node.compute().stages) {
    if (AddsUpIntegers(reader, dequantize)) {
      stage = SumOfIntegers(std::move(stage), InputsOf(dequantize));
      continue;
    }
    stage = RewriteReads(std::move(stage), [&](const Expr& read) {
      if (SourceOf(read) != input + 1) return read;
      return Substitute(formula.value, Bind(formula.at, IndicesOf(read)));
    });
  }
  return node;
}

ValueRef WithIntegerInputs(Rewriter& rewriter, const Node& original) {
  if (!original.Is<kind::Compute>() || original.Is(kind::Compute::Form::kView) ||
      original.Is("concat") || original.Is("keep") || original.Is("coded_matmul") ||
      original.compute().layout == Layout::kGiven)
    return nullptr;
  Node node = original;
  Dims scaled;
  Dims centred;
  for (int input = 0; input < original.inputs.size(); ++input) {
    const std::optional<Node> maker = rewriter.MakerOf(node.inputs[input], "dequantize");
    if (!maker || !maker->operations[0].attributes.empty() || SizeOf(maker->inputs[0]->dtype) > 2 ||
        !(AddsUpIntegers(node, *maker) || CanDequantizeWithin(node, input + 1)))
      continue;
    node = Inlined(node, input, *maker);
    (InputsOf(*maker).zero ? centred : scaled).push_back(input);
  }
  if (scaled.empty() && centred.empty()) return nullptr;
  OpAttributes& attributes = node.operations[0].attributes;
  if (!scaled.empty()) attributes.Add({"scales", scaled});
  if (!centred.empty()) attributes.Add({"dequantizes", centred});
  return Restaged(rewriter.graph(), node, node.inputs, std::identity());
}

}  // namespace

void ReadIntegers(Graph& graph) { Rewriter::Apply(graph, WithIntegerInputs); }

}  // namespace tunesmith
