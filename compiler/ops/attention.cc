// Scaled dot-product attention, and rotary position embeddings.

#include <cmath>

#include "compiler/graph/refusals.h"
#include "compiler/ops/attention_parts.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

// As [batch, heads, positions, size].
ValueRef ByHead(Call& call, size_t input, const std::string& heads) {
  const ValueRef x = call.FloatInput(input);
  const int64_t count = call.Int(heads, 0);
  return RankOf(x) == 4 ? x : ops::ByHead(call.graph, x, count);
}

// Null if every query sees every key.
ValueRef ReadBias(Call& call, const ValueRef& scores, const Expr& past) {
  GraphBuilder& graph = call.graph;
  ops::AttentionBias bias(graph, scores);
  if (call.OptionalInput(3)) bias.AddMask(call.Input(3));
  ValueRef offset = ops::Sizes(graph, {past});
  if (call.OptionalInput(6)) {
    if (call.OptionalInput(4)) Refuse("it has both a past and nonpad_kv_seqlen");
    const Expr batch = scores->shape[0];
    const ValueRef lengths =
        ops::Reshape(graph,
                     ops::Conform(graph, ops::Convert(graph, call.Input(6), DType::kI64), {batch},
                                  "nonpad_kv_seqlen"),
                     {batch, 1, 1, 1});
    bias.AddLengths(lengths);
    offset = ops::Sub(graph, lengths, ops::Sizes(graph, {scores->shape[2]}));
  }
  const int64_t before = call.Int("left_window_size", -1);
  const int64_t stated_after = call.Int("right_window_size", -1);
  const int64_t after = call.Flag("is_causal") ? 0 : stated_after;
  if (before >= 0 || after >= 0) bias.AddWindow(offset, before, after);
  return bias.sum();
}

// A query that may see no key gets zeros.
ValueRef Probabilities(GraphBuilder& graph, const ValueRef& scores, const ValueRef& bias) {
  ValueRef all = ops::Softmax(graph, scores, AxesFrom(3, 4));
  if (!bias) return all;
  const ValueRef most = ops::ReduceMax(graph, bias, AxesFrom(RankOf(bias) - 1, RankOf(bias)));
  return ops::Where(graph, ops::Equal(graph, most, ops::Number(all->dtype, -HUGE_VAL)),
                    ops::Number(all->dtype, 0), all);
}

Values Attention(Call& call) {
  GraphBuilder& graph = call.graph;
  call.Ignore("softmax_precision");
  const ValueRef query = ByHead(call, 0, "q_num_heads");
  ValueRef key = ByHead(call, 1, "kv_num_heads");
  ValueRef value = ByHead(call, 2, "kv_num_heads");
  Expr past = 0;
  if (call.OptionalInput(4) || call.OptionalInput(5)) {
    for (const size_t index : {4, 5}) ExpectRank(call.Input(index), 4);
    past = call.Input(4)->shape[2];
    key = ops::Concat(graph, {call.Input(4), key}, 2);
    value = ops::Concat(graph, {call.Input(5), value}, 2);
  }

  const float cap = call.Float("softcap", 0);
  const ValueRef raw = ops::Scores(graph, query, key, call.Find<float>("scale"));
  const ValueRef capped = ops::SoftCap(graph, raw, cap);
  const ValueRef bias = ReadBias(call, raw, past);
  const ValueRef scores = bias ? ops::Add(graph, capped, bias) : capped;
  const Values steps = {raw, capped, scores, Probabilities(graph, scores, bias)};

  const int64_t shown = call.Int("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= steps.size()) Refuse("qk_matmul_output_mode is {}", shown);
  if (call.opset < 25 && bias && (cap > 0 || (shown == 1 && call.Wants(3)))) {
    RefuseUnsupported(
        "before opset 25, releases of ONNX differ on whether a mask comes before softcap and "
        "qk_matmul_output_mode 1; export it at opset 25 or later");
  }
  const ValueRef y = ops::WeighValues(graph, steps.back(), value);
  return {RankOf(call.Input(0)) == 3 ? ops::JoinHeads(graph, y) : y, key, value, steps[shown]};
}

// The cosines or the sines for each position of each item, as [batch, positions, pairs].
ValueRef Angles(Call& call, size_t input) {
  ValueRef table = call.FloatInput(input);
  if (call.OptionalInput(3)) {
    ExpectRank(table, 2);
    table = ops::Gather(
        call.graph, table, 0,
        ops::RequireUpTo(call.graph, call.Input(3), table->shape[0] - 1, "position_ids"));
  }
  return table;
}

Values RotaryEmbedding(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef input = call.FloatInput(0);
  const int64_t heads = call.Int("num_heads", 0);
  const int time = RankOf(input) == 4 ? 2 : 1;
  const ValueRef x = time == 2 ? input : ops::SplitHeads(graph, input, heads);
  const int64_t stated = call.Int("rotary_embedding_dim", 0);
  const ops::Rotation rotation{Angles(call, 1), Angles(call, 2),
                               stated == 0 ? Fixed(x->shape[3]) : stated, call.Flag("interleaved")};
  return {ops::Reshape(graph, ops::Rotate(graph, x, time, rotation), input->shape)};
}

constexpr Operator kOperators[] = {
    {"Attention", Attention,
     "Before opset 25, no mask with `softcap` or `qk_matmul_output_mode` 1."},
    {"RotaryEmbedding", RotaryEmbedding},
};

}  // namespace

std::span<const Operator> AttentionOperators() { return kOperators; }

}  // namespace tunesmith
