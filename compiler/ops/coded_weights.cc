#include "compiler/ops/coded_weights.h"

#include <algorithm>

#include "compiler/expr/rounding.h"
#include "compiler/forms/coded_product.h"
#include "compiler/ops/shared.h"

namespace tunesmith::ops {
namespace {

// Blocks, the words in one, the codes in a byte, and the bytes in a word.
Shape DepthOf(const ValueRef& codes, int bits) {
  return {codes->shape[1], codes->shape[2] / kWordBytes, 8 / bits, kWordBytes};
}

// The weights go behind the other inputs. One zero for all goes into the attributes.
ValueRef InvokeOnCodes(GraphBuilder& graph, std::string_view name, Values inputs,
                       const CodedWeights& weights) {
  inputs.insert(inputs.end(), {weights.codes, weights.scales});
  OpAttributes attributes = {{"bits", weights.bits}};
  if (RankOf(weights.zeros) == 0) {
    attributes.Add({"zero", weights.zeros->constant->ToVector<float>()[0]});
  } else {
    inputs.push_back(weights.zeros);
  }
  return Invoke(graph, name, inputs, attributes);
}

// The node of such an operation, whose weights start at input `first`.
struct CodedNode {
  CodedNode(Invocation& op, int codes_input)
      : first(codes_input),
        bits(op.Int("bits")),
        zero(op.given.Has("zero") ? std::optional(op.Float("zero")) : std::nullopt),
        node(op.Define(first + (zero ? 2 : 3))) {
    const ValueRef& codes = op.Input(first, 3);
    if ((bits != 2 && bits != 4 && bits != 8) || codes->dtype != DType::kU8)
      Refuse("its codes must be uint8, with 2, 4 or 8 bits to each");
    columns = codes->shape[0];
    depth = DepthOf(codes, static_cast<int>(bits));
    node.compute().layout = Layout::kRowMajor;
  }

  Expr Weight(const Expr& column, const Exprs& within) const {
    Expr code = node.input(first)({column, within[0], within[1] * kWordBytes + within[3]});
    if (bits < 8) {
      const Expr shift = Cast(DType::kU8, within[2] * bits);
      code = And(tunesmith::Elementwise(Op::kShiftRight, {code, shift}), (1 << bits) - 1);
    }
    const Exprs block = {column, within[0]};
    const Expr centre = zero ? Expr(*zero) : node.input(first + 2)(block);
    return (Cast(DType::kF32, code) - Cast(DType::kF32, centre)) * node.input(first + 1)(block);
  }

  int first;
  int64_t bits;
  std::optional<float> zero;
  Definition node;
  Expr columns;
  Shape depth;
};

// Its left factor is floats, or signed bytes and the scale of each block.
ValueRef DefineCodedMatMul(Invocation& op) {
  const ValueRef& x = op.Input(0);
  ExpectRankAtLeast(x, 1);
  const size_t last = RankOf(x) - 1;
  const bool in_bytes = x->dtype == DType::kI8;
  CodedNode coded(op, in_bytes ? 2 : 1);
  const auto term = [&](const Exprs& at, const Exprs& within) {
    const Expr element = coded.node.input(0)(With(at, last, Ravel(within, coded.depth)));
    const Expr left =
        in_bytes ? Cast(DType::kF32, element) * coded.node.input(1)(With(at, last, within[0]))
                 : element;
    return left * coded.Weight(at.back(), within);
  };
  return coded.node.Finish(
      Reduce(With(x->shape, last, coded.columns), Reducer::kSum, coded.depth, term));
}

ValueRef DefineCodedGather(Invocation& op) {
  const Shape& rows = op.IndexInput(0)->shape;
  CodedNode coded(op, 1);
  const Shape& depth = coded.depth;
  Stage stage = Map(Concatenate({rows, depth}), [&](const Exprs& at) {
    const Expr column = InRange(coded.node.input(0)(Sublist(at, 0, rows.size())), coded.columns);
    return coded.Weight(column, Sublist(at, rows.size()));
  });
  stage.at =
      Spliced(stage.at, rows.size(), depth.size(), {Ravel(Sublist(stage.at, rows.size()), depth)});
  return coded.node.Finish(DType::kF32, Concatenate({rows, {Product(depth)}}), {stage});
}

// The last axis of `x`, cut into the blocks that `steps` has an element for.
struct Blocks {
  Blocks(const ValueRef& x, const Shape& steps) {
    ExpectRankAtLeast(x, 1);
    if (steps.size() != x->shape.size()) Refuse("its steps and its input differ in rank");
    size = x->shape.back() / steps.back();
  }

  Exprs Place(const Exprs& block, const Expr& within) const {
    return With(block, block.size() - 1, block.back() * size + within);
  }

  Expr size;
};

constexpr double kLargestByte = 127;

ValueRef DefineBlockSteps(Invocation& op) {
  const Blocks blocks(op.FloatInput(0), op.wanted.shape);
  Definition node = op.Define(1);
  node.compute().layout = Layout::kRowMajor;
  return node.Finish(Reduce(
      op.wanted.shape, Reducer::kMax, {blocks.size},
      [&](const Exprs& at, const Exprs& within) {
        return Abs(node.input(0)(blocks.Place(at, within[0])));
      },
      [](const Exprs&, const Expr& most) { return most / kLargestByte; }));
}

ValueRef DefineBlockQuantize(Invocation& op) {
  const Shape& steps = op.FloatInput(1)->shape;
  const Blocks blocks(op.FloatInput(0), steps);
  Definition node = op.Define(2);
  node.compute().layout = Layout::kRowMajor;
  Stage stage = Map(Concatenate({steps, {blocks.size}}), [&](const Exprs& at) {
    const Exprs block = Sublist(at, 0, steps.size());
    return RoundInto(DType::kI8,
                     node.input(0)(blocks.Place(block, at.back())) / node.input(1)(block), 0,
                     {-kLargestByte, kLargestByte});
  });
  stage.at = blocks.Place(Sublist(stage.at, 0, steps.size()), stage.at.back());
  return node.Finish(DType::kI8, With(steps, steps.size() - 1, steps.back() * blocks.size),
                     {stage});
}

constexpr Primitive kPrimitives[] = {
    {"coded_matmul", DefineCodedMatMul},
    {"coded_gather", DefineCodedGather},
    {"block_steps", DefineBlockSteps},
    {"block_quantize", DefineBlockQuantize},
};

}  // namespace

ValueRef PackCodes(int64_t columns, int64_t blocks, int64_t block_size, int bits,
                   const std::function<void(int64_t, std::span<uint8_t>)>& fill) {
  Tensor packed(DType::kU8, {columns, blocks, block_size * bits / 8});
  std::vector<uint8_t> codes(blocks * block_size);
  char* next = packed.data();
  for (int64_t column = 0; column < columns; ++column) {
    std::ranges::fill(codes, 0);
    fill(column, codes);
    for (size_t first = 0; first < codes.size(); next += kWordBytes) {
      uint32_t word = 0;
      for (int shift = 0; shift < 8; shift += bits, first += kWordBytes) {
        uint32_t four = 0;
        std::memcpy(&four, &codes[first], kWordBytes);
        word |= four << shift;
      }
      std::memcpy(next, &word, kWordBytes);
    }
  }
  return NewConstant(std::move(packed));
}

ValueRef MultiplyCoded(GraphBuilder& graph, const ValueRef& x, const CodedWeights& weights,
                       bool in_bytes) {
  const Shape depth = DepthOf(weights.codes, weights.bits);
  const Shape rows = Sublist(x->shape, 0, RankOf(x) - 1);
  const Exprs pads =
      With(Exprs(2 * x->shape.size(), 0), 2 * x->shape.size() - 1, Product(depth) - weights.depth);
  const ValueRef filled =
      Pad(graph, Conform(graph, x, Concatenate({rows, {weights.depth}}), "input 0"), pads,
          Number(x->dtype, 0));
  if (!in_bytes) return InvokeOnCodes(graph, "coded_matmul", {filled}, weights);
  const ValueRef steps =
      Invoke(graph, "block_steps", {filled}, {}, {Concatenate({rows, {depth[0]}})});
  return InvokeOnCodes(graph, "coded_matmul",
                       {Invoke(graph, "block_quantize", {filled, steps}), steps}, weights);
}

ValueRef GatherCoded(GraphBuilder& graph, const CodedWeights& weights, const ValueRef& indices) {
  const ValueRef whole = InvokeOnCodes(graph, "coded_gather", {indices}, weights);
  return Part(graph, whole, RankOf(indices), 0, weights.depth);
}

}  // namespace tunesmith::ops

std::span<const tunesmith::Primitive> tunesmith::CodedPrimitives() { return ops::kPrimitives; }
