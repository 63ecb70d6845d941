#include "compiler/ops/coded_weights.h"

#include <algorithm>

#include "compiler/expr/rounding.h"
#include "compiler/forms/coded_product.h"
#include "compiler/ops/shared.h"

namespace tunesmith::ops {
namespace {

// The weights as the last inputs of a node. One zero for all goes into its attributes.
class CodedInputs {
 public:
  explicit CodedInputs(const CodedWeights& weights) : weights_(weights) {
    if (RankOf(weights.zeros) == 0) zero_ = weights.zeros->constant->ToVector<float>()[0];
  }

  Definition Define(GraphBuilder& graph, std::string name, Values inputs) {
    first_ = static_cast<int>(inputs.size());
    inputs.insert(inputs.end(), {weights_.codes, weights_.scales});
    if (!zero_) inputs.push_back(weights_.zeros);
    return {graph,
            std::move(name),
            {{"bits", weights_.bits}, zero_ ? OpAttribute("zero", *zero_) : OpAttribute()},
            inputs};
  }

  // Blocks, the words in one, the codes in a byte, and the bytes in a word.
  Shape Depth() const {
    const Shape& codes = weights_.codes->shape;
    return {codes[1], codes[2] / kWordBytes, 8 / weights_.bits, kWordBytes};
  }

  Expr Weight(const Definition& op, const Expr& column, const Exprs& within) const {
    Expr code = op.input(first_)({column, within[0], within[1] * kWordBytes + within[3]});
    if (weights_.bits < 8) {
      const Expr shift = Cast(DType::kU8, within[2] * weights_.bits);
      code = And(tunesmith::Elementwise(Op::kShiftRight, {code, shift}), (1 << weights_.bits) - 1);
    }
    const Exprs block = {column, within[0]};
    const Expr zero = zero_ ? Expr(*zero_) : op.input(first_ + 2)(block);
    return (Cast(DType::kF32, code) - Cast(DType::kF32, zero)) * op.input(first_ + 1)(block);
  }

 private:
  const CodedWeights& weights_;
  std::optional<float> zero_;
  int first_ = 0;
};

// The signed bytes of `x`, and the scale of each block.
Values InBytes(GraphBuilder& graph, const ValueRef& x, const Expr& blocks) {
  constexpr double kMost = 127;
  const Shape rows = Sublist(x->shape, 0, RankOf(x) - 1);
  const Expr size = x->shape.back() / blocks;
  const auto place = [&](const Exprs& block, const Expr& within) {
    return With(block, rows.size(), block.back() * size + within);
  };

  Definition measure(graph, "block_steps", {}, {x});
  measure.compute().layout = Layout::kRowMajor;
  const ValueRef steps = measure.Finish(Reduce(
      Concatenate({rows, {blocks}}), Reducer::kMax, {size},
      [&](const Exprs& at, const Exprs& within) {
        return Abs(measure.input(0)(place(at, within[0])));
      },
      [](const Exprs&, const Expr& most) { return most / kMost; }));

  Definition round(graph, "block_quantize", {}, {x, steps});
  round.compute().layout = Layout::kRowMajor;
  Stage stage = Map(Concatenate({rows, {blocks, size}}), [&](const Exprs& at) {
    const Exprs block = Sublist(at, 0, at.size() - 1);
    return RoundInto(DType::kI8, round.input(0)(place(block, at.back())) / round.input(1)(block), 0,
                     {-kMost, kMost});
  });
  stage.at = place(Sublist(stage.at, 0, rows.size() + 1), stage.at.back());
  return {round.Finish(DType::kI8, x->shape, {stage}), steps};
}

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
  CodedInputs coded(weights);
  const Shape depth = coded.Depth();
  const Shape rows = Sublist(x->shape, 0, RankOf(x) - 1);
  const Exprs pads =
      With(Exprs(2 * x->shape.size(), 0), 2 * x->shape.size() - 1, Product(depth) - weights.depth);
  const ValueRef filled =
      Pad(graph, Conform(graph, x, Concatenate({rows, {weights.depth}}), "input 0"), pads,
          Number(x->dtype, 0));
  Definition op = coded.Define(graph, "coded_matmul",
                               in_bytes ? InBytes(graph, filled, depth[0]) : Values{filled});
  op.compute().layout = Layout::kRowMajor;
  const auto term = [&](const Exprs& at, const Exprs& within) {
    const Expr element = op.input(0)(With(at, rows.size(), Ravel(within, depth)));
    const Expr left =
        in_bytes ? Cast(DType::kF32, element) * op.input(1)(With(at, rows.size(), within[0]))
                 : element;
    return left * coded.Weight(op, at.back(), within);
  };
  return op.Finish(
      Reduce(Concatenate({rows, {weights.codes->shape[0]}}), Reducer::kSum, depth, term));
}

ValueRef GatherCoded(GraphBuilder& graph, const CodedWeights& weights, const ValueRef& indices) {
  CodedInputs coded(weights);
  const Shape depth = coded.Depth();
  const int rank = RankOf(indices);
  Definition op = coded.Define(graph, "coded_gather", {indices});
  op.compute().layout = Layout::kRowMajor;
  Stage stage = Map(Concatenate({indices->shape, depth}), [&](const Exprs& at) {
    const Expr column = InRange(op.input(0)(Sublist(at, 0, rank)), weights.codes->shape[0]);
    return coded.Weight(op, column, Sublist(at, rank));
  });
  stage.at = Spliced(stage.at, rank, depth.size(), {Ravel(Sublist(stage.at, rank), depth)});
  const ValueRef whole =
      op.Finish(DType::kF32, Concatenate({indices->shape, {Product(depth)}}), {stage});
  return Part(graph, whole, rank, 0, weights.depth);
}

}  // namespace tunesmith::ops
