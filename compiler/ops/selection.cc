// Operators that choose elements by their values. A routine fills the start of a buffer that has
// room for the most that it could choose, and a view shows that part.

#include "compiler/ops/operators.h"
#include "compiler/ops/routine.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

using runtime::Routine;

ValueRef NewIndices(Shape shape) { return NewValue(DType::kI64, std::move(shape)); }

Values NonZero(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef mask = ops::Convert(graph, call.StoredInput(0), DType::kBool);
  // A scalar is found once or not at all, and has no coordinates.
  const ValueRef found =
      ops::FindTrue(graph, RankOf(mask) == 0 ? ops::InsertAxis(graph, mask, 0) : mask);
  return {ops::Part(graph, ops::Transpose(graph, found, {1, 0}), 0, 0, RankOf(mask))};
}

// The input and its axis. With no axis, the input is flattened.
std::pair<ValueRef, int> InputAndAxis(Call& call) {
  const ValueRef x = call.Input(0);
  if (const std::optional<int64_t> axis = call.Find<int64_t>("axis"))
    return {x, NormalizeAxis(*axis, RankOf(x))};
  return {ops::Reshape(call.graph, x, {Product(x->shape)}), 0};
}

Values Compress(Call& call) {
  GraphBuilder& graph = call.graph;
  const auto [x, axis] = InputAndAxis(call);
  const ValueRef mask = call.Input(1);
  if (mask->dtype != DType::kBool || RankOf(mask) != 1)
    Refuse("its condition must be a vector of bools");
  const ValueRef chosen = ops::Pick(graph, ops::FindTrue(graph, mask), 1, 0);
  return {ops::Gather(graph, x, axis, ops::CheckedIndices(graph, chosen, {x->shape[axis]}))};
}

Values TopK(Call& call) {
  GraphBuilder& graph = call.graph;
  call.Ignore("sorted");
  const ValueRef x = call.Input(0);
  const int axis = NormalizeAxis(call.Int("axis", -1), RankOf(x));
  const int last = RankOf(x) - 1;
  const Expr size = x->shape[axis];
  const Expr k = graph.Dimension(call.opset < 10 ? call.Required<int64_t>("k") : call.SizeInput(1));
  graph.Require(LessEqual(k, size), "it takes the top {} of {}", {k, size});
  const ValueRef keys = ops::ForRoutine(graph, ops::MoveAxis(graph, x, axis, last));
  const ops::RoutineUse use =
      ops::CallRoutine(graph, {Routine::kTopK,
                               "top_k",
                               {NewIndices(With(keys->shape, last, k)), NewIndices({size})},
                               {keys},
                               {Product(Sublist(keys->shape, 0, last)), size, k,
                                call.Flag("largest", true), ops::ElementCode(keys)}});
  const ValueRef indices = ops::MoveAxis(graph, use.outputs[0], last, axis);
  return {ops::GatherElements(graph, x, axis, indices), indices};
}

Values Unique(Call& call) {
  GraphBuilder& graph = call.graph;
  const auto [x, axis] = InputAndAxis(call);
  const Expr size = x->shape[axis];
  const ValueRef keys = ops::ForRoutine(graph, ops::MoveAxis(graph, x, axis, 0));
  const ops::RoutineUse use = ops::CallRoutine(
      graph,
      {Routine::kUnique,
       "unique",
       {NewIndices({size}), NewIndices({size}), NewIndices({size}), NewIndices({size})},
       {keys},
       {size, Product(Sublist(keys->shape, 1)), call.Flag("sorted", true), ops::ElementCode(keys)},
       {graph.NewSize(size)}});
  const ValueRef first = ops::Part(graph, use.outputs[0], 0, 0, use.found[0]);
  return {ops::Gather(graph, x, axis, first), first, use.outputs[1],
          ops::Part(graph, use.outputs[2], 0, 0, use.found[0])};
}

Values NonMaxSuppression(Call& call) {
  GraphBuilder& graph = call.graph;
  const auto real = [&](size_t index) {
    return ops::Convert(graph, call.FloatInput(index), DType::kF32);
  };
  const auto given = [&](size_t index) {
    return call.OptionalInput(index) && !IsInteger(Product(call.Input(index)->shape), 0);
  };
  const auto threshold = [&](size_t index) {
    return given(index) ? ops::AsScalar(graph, real(index), "a threshold")
                        : ops::Number(DType::kF32, 0);
  };
  const ValueRef scores = real(1);
  ExpectRank(scores, 3);
  const Expr batch = scores->shape[0];
  const Expr classes = scores->shape[1];
  const Expr count = scores->shape[2];
  const ValueRef boxes = ops::Conform(graph, real(0), {batch, count, 4}, "the boxes");
  const Expr most = graph.Dimension(Min(Max(given(2) ? call.SizeInput(2) : 0, 0), count));
  const Expr room = batch * classes * most;
  const ops::RoutineUse use = ops::CallRoutine(
      graph, {Routine::kNonMaxSuppression,
              "non_max_suppression",
              {NewIndices({room, 3}), NewIndices({count})},
              {boxes, scores, threshold(3), threshold(4)},
              {batch, classes, count, most, call.Flag("center_point_box"), given(4)},
              {graph.NewSize(room)}});
  return {ops::Part(graph, use.outputs[0], 0, 0, use.found[0])};
}

constexpr Operator kOperators[] = {
    {"NonZero", NonZero},
    {"Compress", Compress},
    {"TopK", TopK},
    {"Unique", Unique},
    {"NonMaxSuppression", NonMaxSuppression},
};

}  // namespace

ValueRef ops::FindTrue(GraphBuilder& graph, const ValueRef& mask) {
  const Expr room = Product(mask->shape);
  const RoutineUse use = CallRoutine(graph, {Routine::kNonZero,
                                             "non_zero",
                                             {NewIndices({room, RankOf(mask)})},
                                             {mask},
                                             Concatenate({{RankOf(mask)}, mask->shape}),
                                             {graph.NewSize(room)}});
  return Part(graph, use.outputs[0], 0, 0, use.found[0]);
}

std::span<const Operator> SelectionOperators() { return kOperators; }

}  // namespace tunesmith
