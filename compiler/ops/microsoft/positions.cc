// How ONNX Runtime's transformers learn where a token stands.

#include <algorithm>
#include <cmath>

#include "compiler/graph/refusals.h"
#include "compiler/ops/attention_parts.h"
#include "compiler/ops/domains.h"
#include "compiler/ops/microsoft/inputs.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

constexpr int64_t kMaxDistance = 1 << 20;

// As [batch or 1, tokens]. A lone number is the place of the first token.
ValueRef Places(Call& call, const Expr& tokens, const Expr& limit) {
  GraphBuilder& graph = call.graph;
  ExpectIntegers(call.Input(1), "position_ids");
  ValueRef ids = ops::Convert(graph, call.Input(1), DType::kI64);
  if (RankOf(ids) < 2) {
    const ValueRef first = ops::AsScalar(graph, ids, "position_ids");
    ids = ops::InsertAxis(graph, ops::Add(graph, ops::Positions(graph, tokens), first), 0);
  }
  ids = ops::Conform(graph, ids, {ids->shape[0], tokens}, "position_ids");
  return ops::RequireUpTo(graph, ids, limit - 1, "position_ids");
}

// Unlike the standard operator, it takes the positions second, and the tables can tell a head's
// size.
Values RotaryEmbedding(Call& call) {
  GraphBuilder& graph = call.graph;
  microsoft::ExpectOff(call, "is_packed_batching");
  if (const float scale = call.Float("scale", 1); scale != 1)
    RefuseUnsupported("attribute \"scale\" is {}, and only 1 is supported", scale);
  const ValueRef input = call.FloatInput(0);
  const ValueRef cosines = call.FloatInput(2);
  ExpectRankAtLeast(input, 3);
  ExpectRank(cosines, 2);
  const ValueRef sines = ops::Conform(graph, call.FloatInput(3), cosines->shape, "sin_cache");
  const int64_t turned = 2 * Fixed(cosines->shape[1]);
  int64_t heads = call.Int("num_heads", 0);
  const int time = RankOf(input) == 4 ? 2 : 1;
  if (time == 1 && heads == 0 && turned > 0) heads = Fixed(input->shape[2]) / turned;
  const ValueRef x = time == 2 ? input : ops::SplitHeads(graph, input, heads);
  const int64_t stated = call.Int("rotary_embedding_dim", 0);
  const int64_t features = stated == 0 ? Fixed(x->shape[3]) : stated;
  if (features != turned)
    RefuseUnsupported("it rotates {} features, and its caches have angles for {}", features,
                      turned);
  const ValueRef places = Places(call, x->shape[time], cosines->shape[0]);
  const ops::Rotation rotation{ops::Gather(graph, cosines, 0, places),
                               ops::Gather(graph, sines, 0, places), turned,
                               call.Flag("interleaved")};
  return {ops::Reshape(graph, ops::Rotate(graph, x, time, rotation), input->shape)};
}

// T5's bucket for each distance up to `farthest`. Half are exact, and the others grow in width.
// Their borders are where float32 puts them.
Dims BucketsByDistance(int64_t buckets, int64_t farthest) {
  const int64_t exact = buckets / 2;
  const auto logarithm = [&](int64_t distance) {
    return std::log(static_cast<float>(distance) / static_cast<float>(exact));
  };
  Dims table = AllAxes(exact);
  for (int64_t distance = exact; distance <= farthest; ++distance) {
    const float steps =
        logarithm(distance) / logarithm(farthest) * static_cast<float>(buckets - exact);
    table.push_back(std::min(exact + static_cast<int64_t>(steps), buckets - 1));
  }
  return table;
}

Values RelativePositionBias(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef stored = call.FloatInput(0);
  ExpectRank(stored, 2);
  // Its shape says [buckets, heads], but its elements lie the other way round.
  const ValueRef table = ops::Reshape(graph, stored, {stored->shape[1], stored->shape[0]});
  const bool both_ways = call.Flag("is_bidirectional");
  const int64_t buckets = Fixed(stored->shape[0]) / (both_ways ? 2 : 1);
  const int64_t farthest = call.Required<int64_t>("max_distance");
  if (buckets < 2 || farthest <= buckets / 2 || farthest > kMaxDistance)
    RefuseUnsupported("it cannot spread distances up to {} over {} buckets", farthest, buckets);
  const Dims by_distance = BucketsByDistance(buckets, farthest);
  const Shape shape = {graph.Dimension(call.SizeInput(1)), graph.Dimension(call.SizeInput(2))};

  const ValueRef chosen = ops::Invoke(
      graph, "distance_bucket", {NewConstant(Tensor::Of(DType::kI64, {farthest + 1}, by_distance))},
      {{"ahead", both_ways ? buckets : 0}}, {shape});
  return {ops::InsertAxis(graph, ops::Gather(graph, table, 1, chosen), 0)};
}

// Takes the bucket of each distance. Keys that lie ahead have those from `ahead` on, if it is not
// 0.
ValueRef DefineDistanceBucket(Invocation& op) {
  const Expr farthest = op.Input(0, 1)->shape[0] - 1;
  const int64_t ahead = op.Size("ahead");
  Definition node = op.Define(1);
  return node.Finish(Map(op.WantedShape(2), [&](const Exprs& at) {
    const Expr behind = at[0] - at[1];
    const Expr bucket = node.input(0)({Min(Max(behind, ahead > 0 ? -behind : 0), farthest)});
    return ahead > 0 ? bucket + Select(Less(behind, 0), ahead, 0) : bucket;
  }));
}

constexpr Primitive kPrimitives[] = {
    {"distance_bucket", DefineDistanceBucket},
};

constexpr Operator kOperators[] = {
    {"RotaryEmbedding", RotaryEmbedding, "No `is_packed_batching` or `scale`."},
    {"RelativePositionBias", RelativePositionBias},
};

}  // namespace

std::span<const Primitive> PositionPrimitives() { return kPrimitives; }
std::span<const Operator> PositionOperators() { return kOperators; }

}  // namespace tunesmith
