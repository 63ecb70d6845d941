// Matrix products.

#include <cmath>

#include "compiler/graph/refusals.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

// Both have a rank of two or more.
ValueRef Multiply(GraphBuilder& graph, ValueRef a, ValueRef b, bool transpose_b) {
  ExpectSameType({a, b});
  if (a->dtype == DType::kBool) Refuse("it does not take bool");
  const size_t depth_axis = RankOf(b) - (transpose_b ? 1 : 2);
  const Expr depth = b->shape[depth_axis];
  const Expr rows = a->shape.rbegin()[1];
  const Expr columns = b->shape.rbegin()[transpose_b ? 1 : 0];
  graph.Require(Equal(a->shape.back(), depth),
                transpose_b ? "cannot multiply {} by {} transposed" : "cannot multiply {} by {}",
                {a->shape, b->shape});
  a = ops::Conform(graph, a, With(a->shape, RankOf(a) - 1, depth), "input 0");
  const Shape batch = ops::Broadcast(graph, Sublist(a->shape, 0, RankOf(a) - 2),
                                     Sublist(b->shape, 0, RankOf(b) - 2));
  for (ValueRef* x : {&a, &b})
    *x = ops::Stretch(graph, *x, Concatenate({batch, Sublist((*x)->shape, RankOf(*x) - 2)}));

  Definition op(graph, "matmul", {Flag("transpose_b", transpose_b)}, {a, b});
  op.compute().layout = Layout::kRowMajor;
  const auto term = [&](const Exprs& at, const Exprs& k) {
    const Exprs item = Sublist(at, 0, batch.size());
    const Exprs in_b = transpose_b ? Exprs{at.back(), k[0]} : Exprs{k[0], at.back()};
    return op.input(0).Broadcast(Concatenate({item, {at[batch.size()], k[0]}})) *
           op.input(1).Broadcast(Concatenate({item, in_b}));
  };
  return op.Finish(Reduce(Concatenate({batch, {rows, columns}}), Reducer::kSum, {depth}, term));
}

Values Gemm(Call& call) {
  ValueRef a = call.Input(0);
  const ValueRef b = call.Input(1);
  if (call.opset < 7) call.Ignore("broadcast");
  // Early exporters fed a convolution's output straight in. Opset 29 gave that another meaning.
  if (call.opset < 29 && RankOf(a) > 2) {
    a = ops::Reshape(call.graph, a, {a->shape[0], Product(Sublist(a->shape, 1))});
  }
  if (RankOf(b) != 2) Refuse("input 1 has shape {}, and must be a matrix", ToString(b->shape));
  if (call.Flag("transA") && RankOf(a) >= 2) {
    Dims permutation = AllAxes(RankOf(a));
    std::swap(permutation.rbegin()[0], permutation.rbegin()[1]);
    a = ops::Transpose(call.graph, a, permutation);
  }

  const auto scaled = [&](const ValueRef& x, float factor) {
    if (factor == 1) return x;
    if (IsFloat(x->dtype)) return ops::Mul(call.graph, x, ops::Number(x->dtype, factor));
    if (factor != std::floor(factor))
      RefuseUnsupported("alpha and beta must be whole for integers");
    return ops::Mul(call.graph, x,
                    ops::Convert(call.graph, ops::Number(DType::kF32, factor), x->dtype));
  };
  const ValueRef y =
      scaled(ops::MatMul(call.graph, a, b, call.Flag("transB")), call.Float("alpha", 1));
  const ValueRef c = call.OptionalInput(2);
  const float beta = call.Float("beta", 1);
  if (!c || beta == 0) return {y};
  return {
      ops::Add(call.graph, y, scaled(ops::BroadcastTo(call.graph, c, y->shape, "input 2"), beta))};
}

Values MatMul(Call& call) { return {ops::MatMul(call.graph, call.Input(0), call.Input(1))}; }

ValueRef DefineMatMul(Invocation& op) {
  for (const int factor : {0, 1}) ExpectRankAtLeast(op.Input(factor), 2);
  return Multiply(op.graph, op.Input(0), op.Input(1), op.Flag("transpose_b"));
}

constexpr Primitive kPrimitives[] = {
    {"matmul", DefineMatMul},
};

constexpr Operator kOperators[] = {{"Gemm", Gemm}, {"MatMul", MatMul}};

}  // namespace

// A vector is taken as one row on the left, or one column on the right.
ValueRef ops::MatMul(GraphBuilder& graph, const ValueRef& a, const ValueRef& b, bool transpose_b) {
  ExpectRankAtLeast(a, 1);
  ExpectRankAtLeast(b, 1);
  const bool row = RankOf(a) == 1;
  const bool column = RankOf(b) == 1;
  const ValueRef product =
      Multiply(graph, row ? ops::Reshape(graph, a, {1, a->shape[0]}) : a,
               column ? ops::Reshape(graph, b, {b->shape[0], 1}) : b, transpose_b);
  Shape shape = product->shape;
  if (row) shape.erase(shape.end() - 2);
  if (column) shape.pop_back();
  return ops::Reshape(graph, product, shape);
}

std::span<const Primitive> MatrixPrimitives() { return kPrimitives; }
std::span<const Operator> MatrixOperators() { return kOperators; }

}  // namespace tunesmith
