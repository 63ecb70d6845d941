#include "compiler/keys/operation.h"

#include <algorithm>

#include "compiler/graph/facts.h"
#include "compiler/ops/basic.h"
#include "compiler/passes/byte_products.h"
#include "compiler/passes/editing.h"
#include "compiler/passes/passes.h"
#include "compiler/tiles/micro_kernel.h"

// A pass that alters an operation says so in an attribute. So each is undone here, from the last to
// the first, until the plain definition applies. The pass's own code then does it again.

namespace tunesmith {
namespace {

// A graph of its own, in which nothing is folded.
struct Scratch {
  Scratch() { builder.folds = false; }

  // It must be all that was asked for: no view, and no other node.
  Node Last(const Operation& operation, const Values& inputs) {
    if (graph.nodes.empty() || !graph.nodes.back().Is(operation.name) ||
        graph.nodes.back().inputs != inputs)
      Refuse("no model gives it such inputs");
    return std::move(graph.nodes.back());
  }

  Graph graph;
  GraphBuilder builder{graph.nodes, "a key"};
};

bool Lists(const Operation& operation, std::string_view attribute, size_t input) {
  return std::ranges::count(operation.attributes.Integers(attribute).value_or(Dims()), input) > 0;
}

Node Defined(const Operation& operation, const Values& inputs, const Wanted& wanted) {
  if (!AllPrimitives().contains(operation.name)) Refuse("this release has no such operation");
  Scratch scratch;
  Values widened;
  for (const ValueRef& input : inputs) widened.push_back(ops::Widen(scratch.builder, input));
  ops::Invoke(scratch.builder, operation.name, widened, operation.attributes, wanted);
  Node node = scratch.Last(operation, inputs);
  for (const DType half : {DType::kF16, DType::kBF16}) {
    const OpAttribute mark("factors", half);
    if (std::ranges::count(operation.attributes, mark) > 0 && ProductNode::Of(node))
      node.operations[0].attributes.Add(mark);
  }
  return node;
}

// The product of floats that a pass has started from.
ProductNode PlainProduct(const std::string& name, const OpAttributes& attributes, const Shape& a,
                         const Shape& b) {
  const Values floats = {NewValue(DType::kF32, a), NewValue(DType::kF32, b)};
  std::optional<ProductNode> product = ProductNode::Of(Defined({name, attributes}, floats, {}));
  if (!product) Refuse("it is empty");
  return *std::move(product);
}

// Unsigned bytes, or a convolution's floats, by signed weights. A third input is the padding.
bool HasIntegerWeights(const Operation& operation, const Values& inputs) {
  if ((operation.name != "conv" && operation.name != "matmul") || inputs.size() < 2) return false;
  const DType first = inputs[0]->dtype;
  return (inputs[1]->dtype == DType::kI8 || inputs[1]->dtype == DType::kI16) &&
         (first == DType::kU8 ||
          (operation.name == "conv" && IsFloat(first) && first != DType::kF64));
}

Node OnIntegerWeights(const Operation& operation, const Values& inputs) {
  const bool is_real = IsFloat(inputs[0]->dtype);
  const bool has_fill = !is_real && operation.name == "conv" && inputs.size() > 2;
  if (!is_real && operation.attributes.Has("weights_within")) inputs[1]->bound = kSmallBytes;
  Scratch scratch;
  PlainProduct(operation.name, operation.attributes, inputs[0]->shape, inputs[1]->shape)
      .On(scratch.builder, inputs[0], inputs[1], is_real ? DType::kF32 : DType::kI32,
          has_fill ? inputs[2] : nullptr);
  return scratch.Last(operation, inputs);
}

// It has the windows of a convolution with one channel and one filter in each group.
Node WindowSums(const Operation& operation, const Values& inputs) {
  const std::optional<Dims> kernel = operation.attributes.Integers("kernel");
  if (!kernel || inputs.size() != 2) Refuse("it needs a kernel and 2 inputs");
  ExpectRankAtLeast(inputs[0], 4);
  const Shape& pixels = inputs[0]->shape;
  Scratch scratch;
  PlainProduct("conv", operation.attributes, Spliced(pixels, 2, 1, {}),
               Concatenate({{pixels[1], 1}, ToShape(*kernel)}))
      .WindowSums(scratch.builder, inputs[0], inputs[1]);
  return scratch.Last(operation, inputs);
}

Node Made(const Operation& operation, const Values& inputs, const Wanted& wanted) {
  if (HasIntegerWeights(operation, inputs)) return OnIntegerWeights(operation, inputs);
  if (operation.name == "window_sum") return WindowSums(operation, inputs);
  if (operation.name != "copy" && operation.name != "keep")
    return Defined(operation, inputs, wanted);
  if (inputs.size() != 1) Refuse("it takes 1 input");
  return CopyNode(operation.name, inputs[0], NewValue(inputs[0]->dtype, inputs[0]->shape), "");
}

// The scales and zero points of the inputs that it dequantises come behind its own inputs.
Node ReadingIntegers(const Operation& operation, const Values& inputs, const Wanted& wanted) {
  if (!operation.attributes.Has("scales") && !operation.attributes.Has("dequantizes"))
    return Made(operation, inputs, wanted);
  const auto parameters = [&](size_t input) -> size_t {
    return Lists(operation, "dequantizes", input) ? 2 : (Lists(operation, "scales", input) ? 1 : 0);
  };
  size_t own = 0;
  size_t all = 0;
  while (all < inputs.size()) all += 1 + parameters(own++);
  if (all != inputs.size()) Refuse("it lacks a scale or a zero point");
  Scratch scratch;
  Values floats;
  for (size_t next = own; floats.size() < own;) {
    Values parts = {inputs[floats.size()]};
    while (parts.size() <= parameters(floats.size())) parts.push_back(inputs[next++]);
    floats.push_back(
        parts.size() == 1
            ? parts[0]
            : scratch.graph.nodes.emplace_back(Defined({"dequantize"}, parts, {})).output());
  }
  scratch.graph.nodes.push_back(Made(operation, floats, wanted));
  ReadIntegers(scratch.graph);
  return scratch.Last(operation, inputs);
}

}  // namespace

Node NodeOf(const Operation& operation, const Values& inputs, const Wanted& wanted) {
  Dims batched;
  Values singles = inputs;
  for (int64_t input = 0; input < std::ssize(inputs); ++input) {
    if (!Lists(operation, "per_sample", input)) continue;
    const Shape& shape = inputs[input]->shape;
    if (shape.empty() || wanted.shape.empty() || !Same(shape[0], wanted.shape[0]))
      Refuse("input {} and its result differ in their samples", input);
    batched.push_back(input);
    singles[input] = NewValue(inputs[input]->dtype, Sublist(shape, 1));
  }
  if (batched.empty()) return ReadingIntegers(operation, inputs, wanted);
  Node node = ReadingIntegers(operation, singles, {Sublist(wanted.shape, 1), wanted.is_half});
  node.inputs = inputs;
  TakeAllSamples(node, batched, wanted.shape[0]);
  return node;
}

}  // namespace tunesmith
