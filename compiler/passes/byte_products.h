#pragma once

#include "compiler/passes/quantized.h"

namespace tunesmith {

// A `conv` or a `matmul` node, and where its factors have their depth.
class ProductNode {
 public:
  static std::optional<ProductNode> Of(const Node& node);

  const Node& node() const { return node_; }
  int64_t depth() const { return depth_; }

  // Whether a scale or a zero point of a factor is the same for all the terms of each sum.
  bool IsEvenAlongDepth(const ValueRef& parameter, int factor) const;

  // Such a parameter, shaped to broadcast with the results.
  ValueRef ForResults(GraphBuilder& graph, const ValueRef& parameter, int factor) const;

  // The same product of other factors, with sums of `dtype`. Its padding is `fill`, or else zero.
  ValueRef On(GraphBuilder& graph, const ValueRef& a, const ValueRef& b, DType dtype,
              const ValueRef& fill = nullptr) const;

  // The int32 sums of (a - its zero) * (b - its zero), for bytes with such zero points. They come
  // from one product of unsigned and signed bytes, and terms that constants fold into.
  ValueRef OnBytes(GraphBuilder& graph, ops::Quantized a, ops::Quantized b) const;

  // Of a convolution: the sum of each window of `pixels`, which are [items, groups, 1, ...].
  ValueRef WindowSums(GraphBuilder& graph, const ValueRef& pixels, const ValueRef& fill) const;

 private:
  explicit ProductNode(Node node) : node_(std::move(node)) {}

  ValueRef SumsOfFirst(GraphBuilder& graph, const ops::Quantized& a) const;

  Node node_;
  std::vector<bool> depth_axes_[2];
  int64_t depth_ = 1;
};

}  // namespace tunesmith
