#include "compiler/ops/attention_parts.h"

#include <cmath>

#include "compiler/ops/shared.h"

namespace tunesmith::ops {
namespace {

ValueRef MultiplyHeads(GraphBuilder& graph, const ValueRef& a, const ValueRef& b,
                       bool transpose_b) {
  const int64_t heads = Fixed(a->shape[1]);
  const int64_t shared = Fixed(b->shape[1]);
  if (shared == 0 || heads % shared != 0)
    Refuse("{} query heads do not divide among {} key heads", heads, shared);
  const ValueRef factor = Conform(graph, b, With(b->shape, 0, a->shape[0]), "a key or a value");
  if (heads == shared) return MatMul(graph, a, factor, transpose_b);
  const ValueRef product =
      MatMul(graph, Reshape(graph, a, Spliced(a->shape, 1, 1, {shared, heads / shared})),
             InsertAxis(graph, factor, 2), transpose_b);
  return Reshape(graph, product, With(a->shape, 3, product->shape[4]));
}

ValueRef DefineSoftCap(Invocation& op) {
  const float cap = op.Float("cap");
  return op.Elementwise(1, 1, [&](const Exprs& x) { return Tanh(x[0] / cap) * cap; });
}

// Takes a query's position, what is added to that, and a key's position.
ValueRef DefineInWindow(Invocation& op) {
  const int64_t before = op.Int("before");
  const int64_t after = op.Int("after");
  return op.Elementwise(3, 0, [&](const Exprs& e) {
    const Expr ahead = e[2] - (e[0] + e[1]);
    return And(Or(Bool(before < 0), LessEqual(-ahead, before)),
               Or(Bool(after < 0), LessEqual(ahead, after)));
  });
}

ValueRef DefineBetween(Invocation& op) {
  return op.Elementwise(
      3, 0, [](const Exprs& e) { return And(LessEqual(e[1], e[0]), Less(e[0], e[2])); });
}

// One stage for the first of each pair, and one for the second.
ValueRef DefineRotate(Invocation& op) {
  const ValueRef& x = op.Input(0, 4);
  const int time = op.Axis("time_axis", 3);
  const bool interleaved = op.Flag("interleaved");
  const int64_t pairs = Fixed(x->shape[3]) / 2;
  Definition node = op.Define(3);
  const auto member = [&](const Exprs& at, int which) {
    return With(at, 3, interleaved ? 2 * at[3] + which : at[3] + which * pairs);
  };
  std::vector<Stage> stages;
  for (const int which : {0, 1}) {
    Stage& stage = stages.emplace_back(Map(With(x->shape, 3, pairs), [&](const Exprs& at) {
      const Exprs angle = {at[0], at[time], at[3]};
      const Expr own = node.input(0)(member(at, which)) * node.input(1).Broadcast(angle);
      const Expr other = node.input(0)(member(at, 1 - which)) * node.input(2).Broadcast(angle);
      return which == 0 ? own - other : own + other;
    }));
    stage.at = member(stage.at, which);
  }
  return node.Finish(x->dtype, With(x->shape, 3, 2 * pairs), stages);
}

constexpr Primitive kPrimitives[] = {
    {"soft_cap", DefineSoftCap},
    {"in_window", DefineInWindow},
    {"between", DefineBetween},
    {"rotate", DefineRotate},
};

}  // namespace

ValueRef SplitHeads(GraphBuilder& graph, const ValueRef& x, int64_t heads) {
  ExpectRank(x, 3);
  if (heads < 1 || Fixed(x->shape[2]) % heads != 0)
    Refuse("{} does not divide into {} heads", ToString(x->shape), heads);
  return Reshape(graph, x, Spliced(x->shape, 2, 1, {heads, x->shape[2] / heads}));
}

ValueRef ByHead(GraphBuilder& graph, const ValueRef& x, int64_t heads) {
  return Transpose(graph, SplitHeads(graph, x, heads), {0, 2, 1, 3});
}

ValueRef JoinHeads(GraphBuilder& graph, const ValueRef& x) {
  return Reshape(graph, Transpose(graph, x, {0, 2, 1, 3}),
                 {x->shape[0], x->shape[2], x->shape[1] * x->shape[3]});
}

ValueRef Scores(GraphBuilder& graph, const ValueRef& query, const ValueRef& key,
                std::optional<float> scale) {
  const double factor = scale ? *scale : 1 / std::sqrt(static_cast<double>(Fixed(query->shape[3])));
  return Mul(graph, MultiplyHeads(graph, query, key, true), Number(query->dtype, factor));
}

ValueRef WeighValues(GraphBuilder& graph, const ValueRef& weights, const ValueRef& value) {
  return MultiplyHeads(graph, weights, value, false);
}

ValueRef SoftCap(GraphBuilder& graph, const ValueRef& scores, float cap) {
  if (cap <= 0) return scores;
  return Invoke(graph, "soft_cap", {scores}, {{"cap", cap}});
}

void AttentionBias::Add(const ValueRef& term, std::string_view what) {
  const ValueRef fitted = BroadcastTo(graph_, term, shape_, what);
  sum_ = sum_ ? ops::Add(graph_, sum_, fitted) : fitted;
}

void AttentionBias::Penalize(const ValueRef& allowed, double penalty) {
  Add(FromAllowed(allowed, penalty), "the mask");
}

void AttentionBias::AddMask(const ValueRef& mask) {
  ExpectRankAtLeast(mask, 1);
  const ValueRef added =
      mask->dtype == DType::kBool ? FromAllowed(mask, -HUGE_VAL) : Convert(graph_, mask, dtype_);
  const Exprs pads = With(Exprs(size_t{2} * RankOf(mask), 0), 2 * RankOf(mask) - 1,
                          graph_.Dimension(shape_[3] - mask->shape.back()));
  Add(Pad(graph_, added, pads, Number(dtype_, -HUGE_VAL)), "the mask");
}

void AttentionBias::AddLengths(const ValueRef& lengths) {
  Penalize(Less(graph_, Positions(graph_, shape_[3]), lengths), -HUGE_VAL);
}

void AttentionBias::AddWindow(const ValueRef& offset, int64_t before, int64_t after) {
  const Values places = {InsertAxis(graph_, Positions(graph_, shape_[2]), 1), offset,
                         Positions(graph_, shape_[3])};
  Penalize(Invoke(graph_, "in_window", places, {{"before", before}, {"after", after}}), -HUGE_VAL);
}

ValueRef AttentionBias::FromAllowed(const ValueRef& allowed, double penalty) const {
  return Where(graph_, allowed, Number(dtype_, 0), Number(dtype_, penalty));
}

ValueRef Rotate(GraphBuilder& graph, const ValueRef& x, int time, const Rotation& rotation) {
  const int64_t size = Fixed(x->shape[3]);
  const int64_t turned = rotation.features;
  if (turned < 0 || turned > size || turned % 2 != 0)
    Refuse("it cannot rotate {} of {} features", turned, size);
  Values inputs = {Part(graph, x, 3, 0, turned)};
  for (const ValueRef& table : {rotation.cosines, rotation.sines}) {
    ExpectRank(table, 3);
    inputs.push_back(
        BroadcastTo(graph, table, {x->shape[0], x->shape[time], turned / 2}, "a cache"));
  }
  ExpectSameType(inputs);

  const Values parts = {Invoke(graph, "rotate", inputs,
                               {{"time_axis", time}, Flag("interleaved", rotation.interleaved)}),
                        Part(graph, x, 3, turned, size - turned)};
  return Concat(graph, parts, 3);
}

}  // namespace tunesmith::ops

std::span<const tunesmith::Primitive> tunesmith::AttentionPrimitives() { return ops::kPrimitives; }
