#pragma once

#include <optional>

#include "compiler/ops/basic.h"

// What the operators for attention share. Unless a comment says otherwise, a tensor is [batch,
// heads, positions, size].
namespace tunesmith::ops {

// From [batch, positions, features] to [batch, positions, heads, size].
ValueRef SplitHeads(GraphBuilder& graph, const ValueRef& x, int64_t heads);
// From [batch, positions, features], and back.
ValueRef ByHead(GraphBuilder& graph, const ValueRef& x, int64_t heads);
ValueRef JoinHeads(GraphBuilder& graph, const ValueRef& x);

// In these two, several heads of the first factor may share one of the second. The usual scale is
// the inverse root of a head's size.
ValueRef Scores(GraphBuilder& graph, const ValueRef& query, const ValueRef& key,
                std::optional<float> scale);
ValueRef WeighValues(GraphBuilder& graph, const ValueRef& weights, const ValueRef& value);

// Does nothing unless `cap` is positive.
ValueRef SoftCap(GraphBuilder& graph, const ValueRef& scores, float cap);

// What is added to the scores: minus infinity where a query may not look.
class AttentionBias {
 public:
  AttentionBias(GraphBuilder& graph, const ValueRef& scores)
      : graph_(graph), dtype_(scores->dtype), shape_(scores->shape) {}

  const ValueRef& sum() const { return sum_; }  // Null if every query sees every key.

  void Add(const ValueRef& term, std::string_view what);
  // Adds `penalty` where a bool tensor is false.
  void Penalize(const ValueRef& allowed, double penalty);
  // A mask may stop short of the last keys.
  void AddMask(const ValueRef& mask);
  void AddLengths(const ValueRef& lengths);
  // A query sees the keys from `before` to `after` of its place, which starts at `offset`. A
  // negative reach has no end.
  void AddWindow(const ValueRef& offset, int64_t before, int64_t after);

 private:
  ValueRef FromAllowed(const ValueRef& allowed, double penalty) const;

  GraphBuilder& graph_;
  DType dtype_;
  Shape shape_;
  ValueRef sum_;
};

// The cosines and the sines of rotary position embeddings, as [batch, positions, pairs]. Either of
// the first two may be 1.
struct Rotation {
  ValueRef cosines;
  ValueRef sines;
  int64_t features;  // How many of each head's first ones turn.
  bool interleaved;
};

// `time` is the axis of positions, 1 or 2. The heads are on the other.
ValueRef Rotate(GraphBuilder& graph, const ValueRef& x, int time, const Rotation& rotation);

}  // namespace tunesmith::ops
