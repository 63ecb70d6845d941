// Attention as ONNX Runtime's optimiser writes it, with or without its projections.

#include "compiler/graph/refusals.h"
#include "compiler/ops/attention_parts.h"
#include "compiler/ops/domains.h"
#include "compiler/ops/microsoft/inputs.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

// Each is [batch, heads, positions, size].
struct Heads {
  ValueRef query;
  ValueRef key;
  ValueRef value;
};

// A vector has where each item's keys end, and perhaps then where they start.
ValueRef WithinBounds(GraphBuilder& graph, const ValueRef& bounds, const Shape& scores) {
  const Expr& batch = scores[0];
  const Expr count = bounds->shape[0];
  graph.Require(Or(Equal(count, batch), Equal(count, 2 * batch)),
                "a mask of rank 1 must have one or two elements for each of {} items, and has {}",
                {batch, count});
  const ValueRef both =
      ops::Pad(graph, ops::Convert(graph, bounds, DType::kI64),
               {0, graph.Dimension(2 * batch - count)}, ops::Number(DType::kI64, 0));
  const auto half = [&](const Expr& start) {
    return ops::Reshape(graph, ops::Part(graph, both, 0, start, batch), {batch, 1, 1, 1});
  };
  return ops::Invoke(graph, "between", {ops::Positions(graph, scores[3]), half(batch), half(0)});
}

// Which keys each query may see, in a shape that broadcasts to that of the scores.
ValueRef AllowedBy(GraphBuilder& graph, ValueRef mask, const Shape& scores, const Expr& past) {
  ExpectIntegers(mask, "the mask");
  ExpectRankAtLeast(mask, 1);
  if (RankOf(mask) == 1) return WithinBounds(graph, mask, scores);
  if (RankOf(mask) == 4) {  // It is made for the longest sequence.
    graph.Require(
        And(LessEqual(past + scores[2], mask->shape[2]), LessEqual(scores[3], mask->shape[3])),
        "a mask of shape {} does not cover {} keys", {mask->shape, scores[3]});
    mask = ops::Part(graph, ops::Part(graph, mask, 2, past, scores[2]), 3, 0, scores[3]);
  }
  while (RankOf(mask) < 4) mask = ops::InsertAxis(graph, mask, 1);
  return ops::Less(graph, ops::Number(mask->dtype, 0), mask);
}

// A mask only lowers a score, so a query that may see no key still gets a result.
ValueRef Attend(Call& call, const Heads& heads, const Expr& past, const ValueRef& mask,
                const ValueRef& added) {
  GraphBuilder& graph = call.graph;
  ValueRef scores = ops::Scores(graph, heads.query, heads.key, microsoft::StatedScale(call));
  ops::AttentionBias bias(graph, scores);
  const float penalty = call.Float("mask_filter_value", -10000);
  if (mask) bias.Penalize(AllowedBy(graph, mask, scores->shape, past), penalty);
  if (call.Flag("unidirectional")) {
    graph.Require(Equal(past + scores->shape[2], scores->shape[3]),
                  "it is unidirectional, and has {} queries after a past of {} for {} keys",
                  {scores->shape[2], past, scores->shape[3]});
    bias.AddWindow(ops::Sizes(graph, {past}), -1, 0);
  }
  if (added) bias.Add(added, "attention_bias");
  if (bias.sum()) scores = ops::Add(graph, scores, bias.sum());
  const ValueRef weights = ops::Softmax(graph, scores, AxesFrom(3, 4));
  return ops::JoinHeads(graph, ops::WeighValues(graph, weights, heads.value));
}

// Appends positions to input `past`, in the type that it is stored in.
ValueRef Appended(Call& call, size_t past, const ValueRef& fresh) {
  const ValueRef stored = call.StoredInput(past);
  return ops::Concat(call.graph, {stored, ops::Convert(call.graph, fresh, stored->dtype)},
                     RankOf(fresh) - 2);
}

// `projected` has the queries, keys and values side by side. Input `past` stacks the last two.
Values AttendToItself(Call& call, const ValueRef& projected, const ValueRef& mask, size_t past,
                      const ValueRef& added) {
  GraphBuilder& graph = call.graph;
  microsoft::ExpectOff(call, "past_present_share_buffer");
  microsoft::ExpectOff(call, "do_rotary");
  call.Ignore("rotary_embedding_dim");
  ExpectRank(projected, 3);
  const Dims sizes =
      call.Find<Dims>("qkv_hidden_sizes").value_or(Dims(3, Fixed(projected->shape[2]) / 3));
  if (sizes.size() != 3) Refuse("qkv_hidden_sizes has {} items, expected 3", sizes.size());
  Values parts = ops::Split(graph, projected, 2, ToShape(sizes));
  for (ValueRef& part : parts) part = ops::ByHead(graph, part, call.Required<int64_t>("num_heads"));
  Heads heads{parts[0], parts[1], parts[2]};
  if (!call.AnyInput(past) && !call.Wants(1)) return {Attend(call, heads, 0, mask, added)};

  ValueRef present = ops::Concat(
      graph, {ops::InsertAxis(graph, heads.key, 0), ops::InsertAxis(graph, heads.value, 0)}, 0);
  Expr length = 0;
  if (call.AnyInput(past)) {
    present = Appended(call, past, present);
    length = call.StoredInput(past)->shape[3];
    heads.key = ops::Widen(graph, ops::Pick(graph, present, 0, 0));
    heads.value = ops::Widen(graph, ops::Pick(graph, present, 0, 1));
  }
  return {Attend(call, heads, length, mask, added), present};
}

Values Attention(Call& call) {
  const ValueRef product = ops::MatMul(call.graph, call.FloatInput(0), call.Input(1));
  return AttendToItself(call, microsoft::Biased(call, product, 2), call.OptionalInput(3), 4,
                        call.OptionalInput(5));
}

Values QAttention(Call& call) {
  GraphBuilder& graph = call.graph;
  call.typed_like = 2;
  const ValueRef x = ops::Dequantize(graph, microsoft::PerTensor(call, 0, 3, 6));
  const ValueRef product =
      ops::MatMul(graph, x, ops::Dequantize(graph, microsoft::PerColumn(call, 1, 4, 7)));
  return AttendToItself(call, microsoft::Biased(call, product, 2), call.OptionalInput(5), 8,
                        nullptr);
}

// The query may hold all three, or the key the last two, as [batch, positions, heads, 3 or 2,
// size]. A key and a value that come by head were projected in an earlier call, bias and all.
Heads ReadHeads(Call& call) {
  GraphBuilder& graph = call.graph;
  const int64_t count = call.Required<int64_t>("num_heads");
  Values parts;
  Expr biased = 0;
  while (parts.size() < 3) {
    ValueRef x = call.FloatInput(parts.size());
    if (RankOf(x) == 5) {
      if (call.OptionalInput(3)) RefuseUnsupported("a bias with packed inputs is not supported");
      const int64_t packed = 3 - std::ssize(parts);
      x = ops::Conform(graph, x, Spliced(x->shape, 2, 2, {count, packed}), "a packed input");
      for (int64_t index = 0; index < packed; ++index)
        parts.push_back(ops::MoveAxis(graph, ops::Pick(graph, x, 3, index), 2, 1));
    } else if (RankOf(x) == 4 && !parts.empty()) {
      parts.push_back(x);
    } else {
      ExpectRank(x, 3);
      if (const ValueRef bias = call.OptionalInput(3)) {
        ExpectRank(bias, 1);
        graph.Require(LessEqual(biased + x->shape[2], bias->shape[0]),
                      "the bias has only {} elements", {bias->shape[0]});
        x = ops::Add(graph, x, ops::Part(graph, bias, 0, biased, x->shape[2]));
        biased = biased + x->shape[2];
      }
      parts.push_back(ops::ByHead(graph, x, count));
    }
  }
  return {parts[0], parts[1], parts[2]};
}

Values MultiHeadAttention(Call& call) {
  Heads heads = ReadHeads(call);
  Values present = {heads.key, heads.value};
  Expr past = 0;
  if (call.AnyInput(6) || call.AnyInput(7)) {
    present = {Appended(call, 6, heads.key), Appended(call, 7, heads.value)};
    past = call.StoredInput(6)->shape[2];
    heads.key = ops::Widen(call.graph, present[0]);
    heads.value = ops::Widen(call.graph, present[1]);
  }
  return {Attend(call, heads, past, call.OptionalInput(4), call.OptionalInput(5)), present[0],
          present[1]};
}

constexpr Operator kOperators[] = {
    {"Attention", Attention,
     "No `do_rotary`, `past_present_share_buffer`, or mask of 3 * batch + 2 elements."},
    {"QAttention", QAttention, "As Attention."},
    {"MultiHeadAttention", MultiHeadAttention,
     "No `past_sequence_length`, `cache_indirection`, `qk`, bias with packed inputs, or mask of 3 "
     "* batch + 2 elements. If `unidirectional`, as many new keys as queries."},
};

}  // namespace

std::span<const Operator> FusedAttentionOperators() { return kOperators; }

}  // namespace tunesmith
