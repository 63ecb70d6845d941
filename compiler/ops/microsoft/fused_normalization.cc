// Normalisations that ONNX Runtime's optimiser has joined with the sums and look-ups before them.

#include "compiler/graph/refusals.h"
#include "compiler/ops/domains.h"
#include "compiler/ops/microsoft/inputs.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

Attributes Epsilon(Call& call) { return {{"epsilon", call.Float("epsilon", 1e-12F)}}; }

// The bias comes first, so that it can join the product that made the input.
ValueRef SumWithSkip(Call& call, size_t bias) {
  if (call.Wants(1) || call.Wants(2))
    RefuseUnsupported("its outputs mean and inv_std_var are not supported");
  const ValueRef x = microsoft::Biased(call, call.FloatInput(0), bias);
  return ops::Add(call.graph, x, ops::BroadcastTo(call.graph, call.Input(1), x->shape, "the skip"));
}

Values SkipLayerNormalization(Call& call) {
  const ValueRef sum = SumWithSkip(call, 4);
  const Values inputs = {sum, call.Input(2), call.OptionalInput(3)};
  return {ops::Standard(call.graph, "LayerNormalization", inputs, Epsilon(call)), nullptr, nullptr,
          sum};
}

Values SkipSimplifiedLayerNormalization(Call& call) {
  const ValueRef sum = SumWithSkip(call, 3);
  return {ops::Standard(call.graph, "RMSNormalization", {sum, call.Input(2)}, Epsilon(call)),
          nullptr, nullptr, sum};
}

// An encoder's first layer. Its inputs 2 to 6 are three tables, a scale and a bias.
class Embedding {
 public:
  Embedding(Call& call, bool is_quantized)
      : call_(call), graph_(call.graph), is_quantized_(is_quantized), shape_(call.Input(0)->shape) {
    ExpectRank(call.Input(0), 2);
    call.typed_like = 2;
    call.Ignore("mask_index_type");  // It only says whether output 1 is of use.
  }

  Values Build() {
    ValueRef sum = LookUp(2, call_.Input(0), "input_ids");
    sum = ops::Add(graph_, sum, Positions());
    if (call_.OptionalInput(1) || call_.OptionalInput(4))
      sum = ops::Add(graph_, sum, LookUp(4, call_.Input(1), "segment_ids"));
    const Values inputs = {sum, Floats(5, call_.Input(5)), Floats(6, call_.Input(6))};
    return {ops::Standard(graph_, "LayerNormalization", inputs, Epsilon(call_)), Lengths(), sum};
  }

 private:
  // What some elements of an input stand for.
  ValueRef Floats(size_t input, const ValueRef& elements) {
    if (!is_quantized_) {
      call_.FloatInput(input);  // Checks its type.
      return elements;
    }
    ops::Quantized part = microsoft::PerTensor(call_, input, input + 6, input + 11);
    part.integers = elements;
    return ops::Dequantize(graph_, part);
  }

  ValueRef LookUp(size_t input, const ValueRef& ids, std::string_view what) {
    const ValueRef table = call_.Input(input);
    ExpectRank(table, 2);
    const ValueRef rows = ops::RequireUpTo(graph_, ops::BroadcastTo(graph_, ids, shape_, what),
                                           table->shape[0] - 1, what);
    return Floats(input, ops::Gather(graph_, table, 0, rows));
  }

  ValueRef Positions() {
    if (!is_quantized_ && call_.OptionalInput(8)) return LookUp(3, call_.Input(8), "position_ids");
    const ValueRef table = call_.Input(3);
    ExpectRank(table, 2);
    graph_.Require(LessEqual(shape_[1], table->shape[0]),
                   "it has {} tokens, and embeddings for {} positions",
                   {shape_[1], table->shape[0]});
    return Floats(3, ops::Part(graph_, table, 0, 0, shape_[1]));
  }

  // The ones in each row of the mask.
  ValueRef Lengths() {
    if (!call_.OptionalInput(7)) return ops::Zeros(graph_, DType::kI32, {shape_[0]});
    const ValueRef mask = ops::Conform(graph_, call_.Input(7), shape_, "the mask");
    const ValueRef ones =
        ops::Convert(graph_, ops::Equal(graph_, mask, ops::Number(mask->dtype, 1)), DType::kI32);
    return ops::Reshape(graph_, ops::ReduceSum(graph_, ones, AxesFrom(1, 2)), {shape_[0]});
  }

  Call& call_;
  GraphBuilder& graph_;
  bool is_quantized_;
  Shape shape_;  // [batch, tokens]
};

Values NormalizeGroups(Call& call, bool has_skip) {
  GraphBuilder& graph = call.graph;
  const bool channels_last = call.Flag("channels_last", true);
  const auto channels_first = [&](const ValueRef& x) {
    ExpectRank(x, 4);
    return channels_last ? ops::MoveAxis(graph, x, 3, 1) : x;
  };
  ValueRef x = channels_first(call.FloatInput(0));
  if (has_skip) {
    if (call.OptionalInput(4))
      x = ops::Add(graph, x, ops::PerChannel(graph, call.Input(4), x, "the bias"));
    const ValueRef given = call.Input(3);
    const ValueRef skip = RankOf(given) == 2
                              ? ops::Reshape(graph, given, Concatenate({given->shape, {1, 1}}))
                              : channels_first(given);
    x = ops::Add(graph, x, ops::BroadcastTo(graph, skip, x->shape, "the skip"));
  }
  ValueRef y = ops::Standard(graph, "GroupNormalization", {x, call.Input(1), call.Input(2)},
                             {{"num_groups", call.Required<int64_t>("groups")},
                              {"epsilon", call.Float("epsilon", 1e-5F)}});
  const int64_t activation = call.Required<int64_t>("activation");
  if (activation != 0 && activation != 1)
    RefuseUnsupported("activation is {}, and must be 0 for none or 1 for SiLU", activation);
  if (activation == 1) y = ops::Standard(graph, "Swish", {y});
  Values outputs = has_skip ? Values{y, x} : Values{y};
  for (ValueRef& output : outputs)
    output = channels_last ? ops::MoveAxis(graph, output, 1, 3) : output;
  return outputs;
}

constexpr char kNoStatistics[] = "No `mean` or `inv_std_var`.";

constexpr Operator kOperators[] = {
    {"SkipLayerNormalization", SkipLayerNormalization, kNoStatistics},
    {"SkipSimplifiedLayerNormalization", SkipSimplifiedLayerNormalization, kNoStatistics},
    {"EmbedLayerNormalization", [](Call& c) { return Embedding(c, false).Build(); }},
    {"QEmbedLayerNormalization", [](Call& c) { return Embedding(c, true).Build(); }},
    {"GroupNorm", [](Call& c) { return NormalizeGroups(c, false); }},
    {"SkipGroupNorm", [](Call& c) { return NormalizeGroups(c, true); }},
};

}  // namespace

std::span<const Operator> FusedNormalizationOperators() { return kOperators; }

}  // namespace tunesmith
