// Scaled dot-product attention, and rotary position embeddings.

#include <cmath>

#include "compiler/graph/refusals.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

// The last axis as `heads` and their size.
ValueRef SplitHeads(GraphBuilder& graph, const ValueRef& x, int64_t heads) {
  ExpectRank(x, 3);
  if (heads < 1 || Fixed(x->shape[2]) % heads != 0)
    Refuse("{} does not divide into {} heads", ToString(x->shape), heads);
  return ops::Reshape(graph, x, Spliced(x->shape, 2, 1, {heads, x->shape[2] / heads}));
}

// As [batch, heads, positions, size].
ValueRef ByHead(Call& call, size_t input, const std::string& heads) {
  const ValueRef x = call.FloatInput(input);
  const int64_t count = call.Int(heads, 0);
  return RankOf(x) == 4
             ? x
             : ops::Transpose(call.graph, SplitHeads(call.graph, x, count), {0, 2, 1, 3});
}

// Several heads of `a` may share one of `b`.
ValueRef MultiplyHeads(GraphBuilder& graph, const ValueRef& a, const ValueRef& b,
                       bool transpose_b) {
  const int64_t heads = Fixed(a->shape[1]);
  const int64_t shared = Fixed(b->shape[1]);
  if (shared == 0 || heads % shared != 0)
    Refuse("{} query heads do not divide among {} key heads", heads, shared);
  const ValueRef factor =
      ops::Conform(graph, b, With(b->shape, 0, a->shape[0]), "a key or a value");
  if (heads == shared) return ops::MatMul(graph, a, factor, transpose_b);
  const ValueRef product =
      ops::MatMul(graph, ops::Reshape(graph, a, Spliced(a->shape, 1, 1, {shared, heads / shared})),
                  ops::InsertAxis(graph, factor, 2), transpose_b);
  return ops::Reshape(graph, product, With(a->shape, 3, product->shape[4]));
}

// What is added to the scores: minus infinity where a query may not look.
class Bias {
 public:
  Bias(GraphBuilder& graph, const ValueRef& scores)
      : graph_(graph), dtype_(scores->dtype), shape_(scores->shape) {}

  const ValueRef& sum() const { return sum_; }

  // A mask may stop short of the last keys.
  void AddMask(const ValueRef& mask) {
    ExpectRankAtLeast(mask, 1);
    const ValueRef added =
        mask->dtype == DType::kBool ? FromAllowed(mask) : ops::Convert(graph_, mask, dtype_);
    const Exprs pads = With(Exprs(size_t{2} * RankOf(mask), 0), 2 * RankOf(mask) - 1,
                            graph_.Dimension(shape_[3] - mask->shape.back()));
    Add(ops::BroadcastTo(graph_, ops::Pad(graph_, added, pads, ops::Number(dtype_, -HUGE_VAL)),
                         shape_, "the mask"));
  }

  void AddLengths(const ValueRef& lengths) {
    Add(FromAllowed(ops::Less(graph_, ops::Positions(graph_, shape_[3]), lengths)));
  }

  // A query sees the keys from `before` to `after` of its place, which starts at `offset`. A
  // negative reach has no end.
  void AddWindow(const ValueRef& offset, int64_t before, int64_t after) {
    const Values places = {ops::InsertAxis(graph_, ops::Positions(graph_, shape_[2]), 1), offset,
                           ops::Positions(graph_, shape_[3])};
    Add(FromAllowed(ops::Elementwise(graph_, "in_window", {{"before", before}, {"after", after}},
                                     places, 0, [&](const Exprs& e) {
                                       const Expr ahead = e[2] - (e[0] + e[1]);
                                       return And(Or(Bool(before < 0), LessEqual(-ahead, before)),
                                                  Or(Bool(after < 0), LessEqual(ahead, after)));
                                     })));
  }

 private:
  ValueRef FromAllowed(const ValueRef& allowed) const {
    return ops::Where(graph_, allowed, ops::Number(dtype_, 0), ops::Number(dtype_, -HUGE_VAL));
  }
  void Add(const ValueRef& term) { sum_ = sum_ ? ops::Add(graph_, sum_, term) : term; }

  GraphBuilder& graph_;
  DType dtype_;
  Shape shape_;
  ValueRef sum_;
};

// Null if every query sees every key.
ValueRef ReadBias(Call& call, const ValueRef& scores, const Expr& past) {
  GraphBuilder& graph = call.graph;
  Bias bias(graph, scores);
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

  const std::optional<float> stated = call.Find<float>("scale");
  const double scale =
      stated ? *stated : 1 / std::sqrt(static_cast<double>(Fixed(query->shape[3])));
  const float cap = call.Float("softcap", 0);
  const ValueRef raw =
      ops::Mul(graph, MultiplyHeads(graph, query, key, true), ops::Number(query->dtype, scale));
  const ValueRef capped =
      cap <= 0 ? raw
               : ops::Elementwise(graph, "soft_cap", {{"cap", cap}}, {raw}, 1,
                                  [&](const Exprs& x) { return Tanh(x[0] / cap) * cap; });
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
  ValueRef y = MultiplyHeads(graph, steps.back(), value, false);
  if (RankOf(call.Input(0)) == 3) {
    y = ops::Reshape(graph, ops::Transpose(graph, y, {0, 2, 1, 3}),
                     {y->shape[0], y->shape[2], y->shape[1] * y->shape[3]});
  }
  return {y, key, value, steps[shown]};
}

// The cosines or the sines for each position of each item, as [batch, positions, pairs].
ValueRef Angles(Call& call, size_t input, const Shape& shape) {
  ValueRef table = call.FloatInput(input);
  if (call.OptionalInput(3)) {
    ExpectRank(table, 2);
    table = ops::Gather(
        call.graph, table, 0,
        ops::RequireUpTo(call.graph, call.Input(3), table->shape[0] - 1, "position_ids"));
  }
  ExpectRank(table, 3);
  return ops::BroadcastTo(call.graph, table, shape, "a cache");
}

Values RotaryEmbedding(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef input = call.FloatInput(0);
  const int64_t heads = call.Int("num_heads", 0);
  const int time = RankOf(input) == 4 ? 2 : 1;
  const ValueRef x = time == 2 ? input : SplitHeads(graph, input, heads);
  const int64_t size = Fixed(x->shape[3]);
  const int64_t stated = call.Int("rotary_embedding_dim", 0);
  const int64_t turned = stated == 0 ? size : stated;
  if (turned < 0 || turned > size || turned % 2 != 0)
    Refuse("it cannot rotate {} of {} features", turned, size);
  const bool interleaved = call.Flag("interleaved");
  const int64_t pairs = turned / 2;
  const Shape angles = {x->shape[0], x->shape[time], pairs};
  const Values inputs = {ops::Part(graph, x, 3, 0, turned), Angles(call, 1, angles),
                         Angles(call, 2, angles)};
  ExpectSameType(inputs);

  // One stage for the first of each pair, and one for the second.
  Definition op(graph, "rotate", {{"time_axis", time}, Flag("interleaved", interleaved)}, inputs);
  const auto member = [&](const Exprs& at, int which) {
    return With(at, 3, interleaved ? 2 * at[3] + which : at[3] + which * pairs);
  };
  std::vector<Stage> stages;
  for (const int which : {0, 1}) {
    Stage& stage = stages.emplace_back(Map(With(x->shape, 3, pairs), [&](const Exprs& at) {
      const Exprs angle = {at[0], at[time], at[3]};
      const Expr own = op.input(0)(member(at, which)) * op.input(1).Broadcast(angle);
      const Expr other = op.input(0)(member(at, 1 - which)) * op.input(2).Broadcast(angle);
      return which == 0 ? own - other : own + other;
    }));
    stage.at = member(stage.at, which);
  }
  const Values parts = {op.Finish(x->dtype, inputs[0]->shape, stages),
                        ops::Part(graph, x, 3, turned, size - turned)};
  return {ops::Reshape(graph, ops::Concat(graph, parts, 3), input->shape)};
}

constexpr Operator kOperators[] = {
    {"Attention", Attention,
     "Before opset 25, no mask with `softcap` or `qk_matmul_output_mode` 1."},
    {"RotaryEmbedding", RotaryEmbedding},
};

}  // namespace

std::span<const Operator> AttentionOperators() { return kOperators; }

}  // namespace tunesmith
