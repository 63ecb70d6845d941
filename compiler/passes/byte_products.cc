#include "compiler/passes/byte_products.h"

#include <algorithm>
#include <utility>

#include "compiler/expr/size.h"
#include "compiler/graph/extract.h"
#include "compiler/ops/along_axes.h"
#include "compiler/ops/shared.h"
#include "compiler/tiles/micro_kernel.h"
#include "compiler/workload/nest.h"

namespace tunesmith {
namespace {

ValueRef Wide(GraphBuilder& graph, const ValueRef& x) {
  return ops::Convert(graph, x, DType::kI32);
}

// As bytes of that type, with a zero point that is null if it is zero.
ops::Quantized As(GraphBuilder& graph, DType dtype, const ops::Quantized& x) {
  if (x.integers->dtype == dtype) return x;
  const ValueRef zero = FlipSign(graph, x.zero ? x.zero : ops::Number(x.integers->dtype, 0));
  return {FlipSign(graph, x.integers), x.scale, ops::IsAbsent(zero) ? nullptr : zero};
}

// Along neighbouring axes, which stay with a size of one.
ValueRef SumAlong(GraphBuilder& graph, const ValueRef& x, const AxisSet& axes) {
  if (!x->constant || x->dtype != DType::kI8)
    return ops::Invoke(graph, "integer_sum", {x}, {{"axes", Listed(axes)}});
  // The interpreter would take seconds over large weights.
  const Dims dims = Fixed(Replace(axes, x->shape, Exprs(axes.size(), 1)));
  const int64_t depth = Fixed(Product(Within(axes, x->shape)));
  const int64_t inner = Fixed(Product(Sublist(x->shape, Listed(axes).back() + 1)));
  std::vector<uint32_t> sums(CheckedElementCount(dims));
  const auto* next = reinterpret_cast<const int8_t*>(x->constant->data());
  for (size_t first = 0; first < sums.size(); first += inner) {
    for (int64_t step = 0; step < depth; ++step) {
      for (int64_t column = 0; column < inner; ++column) sums[first + column] += *next++;
    }
  }
  return NewConstant(Tensor::Of(DType::kI32, dims, sums));
}

bool ReachesPadding(const Node& node) {
  const Workload workload = WorkloadOf(node);
  return std::ranges::any_of(FindAll(Flatten(workload, workload.stages[0]).term, Op::kLoad),
                             IsGuarded);
}

}  // namespace

std::optional<ProductNode> ProductNode::Of(const Node& node) {
  if (!node.Is("conv") && !node.Is("matmul")) return std::nullopt;
  const Stage& stage = node.stages()[0];
  ProductNode product(node);
  product.depth_ = AsInteger(Product(ExtentsOf(stage.reduced))).value_or(0);
  if (product.depth_ == 0 || PointsIn(stage.spatial) == 0) return std::nullopt;
  for (const int factor : {0, 1}) {
    const int rank = RankOf(node.inputs[factor]);
    const bool is_last = factor == 0 || node.operations[0].attributes.Has("transpose_b");
    product.depth_axes_[factor] =
        node.Is("conv") ? AxesFrom(factor, rank) : ToAxisSet({is_last ? -1 : -2}, rank);
  }
  return product;
}

bool ProductNode::IsEvenAlongDepth(const ValueRef& parameter, int factor) const {
  return std::ranges::all_of(Listed(depth_axes_[factor]), [&](int64_t axis) {
    return IsEvenAlong(parameter, node_.inputs[factor], static_cast<int>(axis));
  });
}

ValueRef ProductNode::ForResults(GraphBuilder& graph, const ValueRef& parameter, int factor) const {
  Shape shape = parameter->shape;
  if (IsInteger(Product(shape), 1)) return ops::Reshape(graph, parameter, {});
  if (node_.Is("conv")) {
    shape.pop_back();
  } else if (factor == 1 && depth_axes_[1].back()) {
    std::swap(shape.rbegin()[0], shape.rbegin()[1]);
  }
  return ops::Reshape(graph, parameter, shape);
}

ValueRef ProductNode::On(GraphBuilder& graph, const ValueRef& a, const ValueRef& b, DType dtype,
                         const ValueRef& fill) const {
  Node product = node_;
  if (b->bound != 0) product.operations[0].attributes.Add({"weights_within", b->bound});
  Values inputs = {a, b};
  if (fill) inputs.push_back(ops::Reshape(graph, fill, {}));
  return Restaged(graph, product, inputs, [&](Stage stage) {
    const auto factor = [&](int index, const Expr& padding) {
      const Expr read = FindAll(stage.term.arg(index), Op::kRead).back();
      return Cast(dtype, Read(index + 1, inputs[index]->dtype, IndicesOf(read),
                              read->padded ? padding : Expr()));
    };
    stage.term = factor(0, fill ? Read(3, a->dtype, {}) : Expr(0)) * factor(1, 0);
    stage.value = stage.total = Variable("total", {dtype});
    return stage;
  });
}

ValueRef ProductNode::OnBytes(GraphBuilder& graph, ops::Quantized a, ops::Quantized b) const {
  a = As(graph, DType::kU8, a);
  // A window has one channel to a sum, and can afford 16-bit weights.
  const bool is_depthwise = node_.Is("conv") && IsInteger(b.integers->shape[1], 1) &&
                            node_.operations[0].attributes.Integers("groups") != Dims{1};
  if (is_depthwise && b.integers->constant && (!b.zero || b.zero->constant)) {
    b = {CentredWeights(graph, b)};
  } else {
    b = As(graph, DType::kI8, b);
  }
  if (b.integers->constant && !is_depthwise) {
    const Interval range = RangeOfBytes(*b.integers->constant);
    b.integers = NewConstant(*b.integers->constant);
    // Keys tell such weights apart, since x86 without VNNI multiplies them faster.
    if (std::max(-range.min, range.max) <= kSmallBytes) b.integers->bound = kSmallBytes;
  }

  // (a - x) * (b - y) = a * b - y * a - x * (b - y)
  const ValueRef first_sums = b.zero ? SumsOfFirst(graph, a) : nullptr;
  const ValueRef y = b.zero ? Wide(graph, ForResults(graph, b.zero, 1)) : nullptr;
  ValueRef constant_terms;
  if (a.zero) {
    ValueRef centred = ForResults(graph, SumAlong(graph, b.integers, depth_axes_[1]), 1);
    if (y) {
      const ValueRef depth = ops::Number(DType::kI32, static_cast<double>(depth_));
      centred = ops::Sub(graph, centred, ops::Mul(graph, y, depth));
    }
    constant_terms = ops::Mul(graph, centred, ops::Number(DType::kI32, -1));
  }
  const ValueRef x = a.zero ? Wide(graph, ForResults(graph, a.zero, 0)) : nullptr;
  ValueRef sums = On(graph, a.integers, b.integers, DType::kI32,
                     a.zero && ReachesPadding(node_) ? a.zero : nullptr);
  const auto add_product = [&](const ValueRef& first, const ValueRef& second) {
    if (first->constant && second->constant)
      return ops::Add(graph, sums, ops::Mul(graph, first, second));
    return ops::Invoke(graph, "add_product", {sums, first, second});
  };
  if (y) sums = add_product(first_sums, ops::Mul(graph, y, ops::Number(DType::kI32, -1)));
  return x ? add_product(x, constant_terms) : sums;
}

ValueRef ProductNode::WindowSums(GraphBuilder& graph, const ValueRef& pixels,
                                 const ValueRef& fill) const {
  Stage stage = node_.stages()[0];
  stage.spatial[2].extent = stage.reduced[0].extent = 1;
  const OpAttributes kernel = {{"kernel", Sublist(ExtentsOf(stage.reduced), 1)}};
  Definition op(graph, "window_sum", kernel + node_.operations[0].attributes, {pixels, fill});
  const Exprs source = Spliced(IndicesOf(stage.term.arg(0)), 1, 1, {stage.spatial[1].variable, 0});
  stage.term = op.input(0).Padded(source, op.input(1)({}));
  stage.value = stage.total = Variable("total", {DType::kI32});
  stage.at = VariablesOf(stage.spatial);
  return op.Finish(stage);
}

// A convolution adds up each pixel's channels within a group, and then the pixels of each window.
ValueRef ProductNode::SumsOfFirst(GraphBuilder& graph, const ops::Quantized& a) const {
  if (!node_.Is("conv")) return SumAlong(graph, a.integers, depth_axes_[0]);
  const Stage& stage = node_.stages()[0];
  const Expr& groups = stage.spatial[1].extent;
  const Expr& filters = stage.spatial[2].extent;
  const Shape grouped = Spliced(a.integers->shape, 1, 1, {groups, stage.reduced[0].extent});
  const ValueRef pixels = SumAlong(graph, ops::Reshape(graph, a.integers, grouped),
                                   ToAxisSet({2}, RankOf(a.integers) + 1));
  const ValueRef zero = a.zero ? Wide(graph, a.zero) : ops::Number(DType::kI32, 0);
  const ValueRef fill = ops::Mul(graph, ops::Reshape(graph, zero, {}),
                                 ops::Number(DType::kI32, PointsIn({stage.reduced[0]})));
  const ValueRef sums = WindowSums(graph, pixels, fill);
  const Shape& results = node_.output()->shape;
  if (IsInteger(groups, 1)) return ops::Reshape(graph, sums, With(results, 1, 1));
  return ops::Reshape(graph, ops::Expand(graph, sums, With(sums->shape, 2, filters)), results);
}

}  // namespace tunesmith
