// Sequences and optionals.

#include "compiler/ops/sequence.h"

#include "compiler/expr/size.h"
#include "compiler/graph/facts.h"
#include "compiler/graph/refusals.h"
#include "compiler/ops/append.h"
#include "compiler/ops/lessons.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

constexpr int64_t kMaxItems = 1 << 16;

const Sequence& SequenceInput(const Call& call, size_t index = 0) {
  const ValueRef input = call.AnyInput(index);
  if (!input || !FactsOf(input).sequence) Refuse("input {} must be a sequence", index);
  return *FactsOf(input).sequence;
}

Expr LengthOf(const Sequence& sequence) {
  return sequence.stacked ? sequence.stacked->shape[0] : sequence.items.size();
}

void ExpectFewItems(int64_t count) {
  if (count > kMaxItems)
    RefuseUnsupported("it makes a sequence of {} items, and the limit is {}", count, kMaxItems);
}

Values ItemsOf(GraphBuilder& graph, const Sequence& sequence) {
  if (!sequence.stacked) return sequence.items;
  Values items(std::min(Fixed(LengthOf(sequence)), kMaxItems + 1));
  ExpectFewItems(std::ssize(items));
  for (size_t index = 0; index < items.size(); ++index)
    items[index] = ops::Pick(graph, sequence.stacked, 0, index);
  return items;
}

// Counts from the start. `past_end` is 1 if the position may be just after the last item.
Expr PositionIn(Call& call, const Sequence& sequence, size_t input, int past_end) {
  const Expr length = LengthOf(sequence);
  const Expr position = call.OptionalInput(input) ? call.SizeInput(input) : length + (past_end - 1);
  call.graph.Require(And(LessEqual(-length, position), Less(position, length + past_end)),
                     "position {} is out of range for a sequence of {}", {position, length});
  return Canonical(Select(Less(position, 0), Min(position, 0) + length, position));
}

// Replaces `count` items with `item`, if any.
Values Splice(Call& call, const Expr& position, int count, const ValueRef& item) {
  GraphBuilder& graph = call.graph;
  const DType dtype = call.AnyInput(0)->dtype;
  const Sequence& sequence = SequenceInput(call);
  if (!sequence.stacked && AsInteger(position)) {
    Values items = sequence.items;
    const auto place =
        items.erase(items.begin() + Fixed(position), items.begin() + Fixed(position) + count);
    if (item) items.insert(place, item);
    return {NewSequence(dtype, {items})};
  }
  ValueRef stack = Stacked(graph, sequence);
  if (!stack) return {NewSequence(dtype, {{item}})};
  const Expr length = stack->shape[0];
  if (item) {
    // An empty stack takes items of any shape.
    if (RankOf(item) != RankOf(stack) - 1)
      RefuseUnsupported("the items of a sequence whose length depends on the data differ in rank");
    graph.Require(Or(Equal(length, 0), AllEqual(Sublist(stack->shape, 1), item->shape)),
                  "a sequence whose length depends on the data cannot hold both {} and {}",
                  {Sublist(stack->shape, 1), item->shape});
    stack = ops::Reshape(graph, stack, Concatenate({{length}, item->shape}));
    if (!AsInteger(length) && SameSize(position, length))
      return {NewSequence(dtype, {.stacked = ops::Append(graph, stack, item)})};
  }
  Values parts = {
      ops::Part(graph, stack, 0, 0, graph.Dimension(position)),
      ops::Part(graph, stack, 0, position + count, graph.Dimension(length - position - count))};
  if (item) parts.insert(parts.begin() + 1, ops::InsertAxis(graph, item, 0));
  // The lengths of the parts may have been given names, which hide what they add up to.
  const Expr total = graph.Dimension(length + ((item ? 1 : 0) - count));
  const ValueRef joined = ops::Concat(graph, parts, 0);
  return {
      NewSequence(dtype, {.stacked = ops::Reshape(graph, joined, With(joined->shape, 0, total))})};
}

Values SequenceInsert(Call& call) {
  const Expr position = PositionIn(call, SequenceInput(call), 2, 1);
  ExpectSameType({call.AnyInput(0), call.StoredInput(1)});
  return Splice(call, position, 0, call.StoredInput(1));
}

Values SequenceErase(Call& call) {
  if (IsInteger(LengthOf(SequenceInput(call)), 0)) Refuse("its sequence is empty");
  return Splice(call, PositionIn(call, SequenceInput(call), 1, 0), 1, nullptr);
}

Values SequenceAt(Call& call) {
  const Sequence& sequence = SequenceInput(call);
  if (IsInteger(LengthOf(sequence), 0)) Refuse("its sequence is empty");
  call.Input(1);  // Refuses a missing position, which PositionIn would take as the last.
  const Expr position = PositionIn(call, sequence, 1, 0);
  if (!sequence.stacked && AsInteger(position)) return {sequence.items[Fixed(position)]};
  return {ops::Pick(call.graph, Stacked(call.graph, sequence), 0, position)};
}

Values SequenceConstruct(Call& call) {
  Values items = {call.StoredInput(0)};
  while (items.size() < call.input_count()) items.push_back(call.StoredInput(items.size()));
  ExpectSameType(items);
  return {NewSequence(items[0]->dtype, {items})};
}

Values SequenceLength(Call& call) {
  return {ops::Reshape(call.graph, ops::Sizes(call.graph, {LengthOf(SequenceInput(call))}), {})};
}

Values SplitToSequence(Call& call) {
  GraphBuilder& graph = call.graph;
  const ValueRef x = call.StoredInput(0);
  const int axis = NormalizeAxis(call.Int("axis", 0), RankOf(x));
  const Expr size = x->shape[axis];
  const bool keep = call.Flag("keepdims", true);
  if (!call.OptionalInput(1)) {
    const ValueRef stack = ops::MoveAxis(graph, x, axis, 0);
    return {
        NewSequence(x->dtype, {.stacked = keep ? ops::InsertAxis(graph, stack, axis + 1) : stack})};
  }
  Exprs sizes;
  if (RankOf(call.Input(1)) == 0) {
    const int64_t chunk = std::min(call.IntegerInput(1)[0], kMaxElements);
    if (chunk < 1) Refuse("it splits into parts of {}", chunk);
    ExpectFewItems(CeilDiv(Fixed(size), chunk));
    for (int64_t rest = Fixed(size); rest > 0; rest -= chunk)
      sizes.emplace_back(std::min(rest, chunk));
  } else {
    sizes = call.ShapeInput(1);
  }
  return {NewSequence(x->dtype, {ops::Split(graph, x, axis, sizes)})};
}

Values ConcatFromSequence(Call& call) {
  GraphBuilder& graph = call.graph;
  const Sequence& sequence = SequenceInput(call);
  const bool new_axis = call.Flag("new_axis");
  if (IsInteger(LengthOf(sequence), 0)) Refuse("its sequence is empty");
  const int rank = sequence.stacked ? RankOf(sequence.stacked) - 1 : RankOf(sequence.items[0]);
  const int axis = NormalizeAxis(call.Required<int64_t>("axis"), rank + (new_axis ? 1 : 0));
  if (!new_axis && !sequence.stacked) return {ops::Concat(graph, sequence.items, axis)};
  const ValueRef moved = ops::MoveAxis(graph, Stacked(graph, sequence), 0, axis);
  if (new_axis) return {moved};
  return {ops::Reshape(
      graph, moved, Spliced(moved->shape, axis, 2, {moved->shape[axis] * moved->shape[axis + 1]}))};
}

Values SequenceMap(Call& call) {
  const auto body = call.Required<Subgraph>("body");
  body.ExpectArity(call.input_count(), call.output_count());
  const size_t length = Fixed(LengthOf(SequenceInput(call)));
  if (length == 0) Refuse("its sequence is empty");
  std::vector<Values> columns;
  for (size_t index = 0; index < call.input_count(); ++index) {
    const bool varies = call.AnyInput(index) && FactsOf(call.AnyInput(index)).sequence;
    columns.push_back(varies ? ItemsOf(call.graph, SequenceInput(call, index))
                             : Values(length, call.StoredInput(index)));
    if (columns.back().size() != length) Refuse("its sequences differ in length");
  }
  std::vector<Values> results(body.outputs);
  for (size_t item = 0; item < length; ++item) {
    Values arguments;
    for (const Values& column : columns) arguments.push_back(column[item]);
    const Values outputs = body.build(call.graph, arguments);
    if (length > 1) body.lessons->within.clear();  // They may not hold for another item.
    for (size_t index = 0; index < outputs.size(); ++index)
      results[index].push_back(ExpectTensor(outputs[index], "a result of its body"));
  }
  Values sequences;
  for (const Values& items : results) {
    ExpectSameType(items);
    sequences.push_back(NewSequence(items[0]->dtype, {items}));
  }
  return sequences;
}

// An optional is its value, or null.
Values Optional(Call& call) {
  call.Ignore("type");
  return {call.AnyInput(0)};
}

Values OptionalGetElement(Call& call) {
  if (!call.AnyInput(0)) Refuse("its optional is empty");
  return {call.AnyInput(0)};
}

constexpr Operator kOperators[] = {
    {"SequenceEmpty", [](Call& c) { return Values{NewSequence(OnnxType(c.Int("dtype", 1)), {})}; }},
    {"SequenceConstruct", SequenceConstruct},
    {"SequenceInsert", SequenceInsert},
    {"SequenceErase", SequenceErase},
    {"SequenceAt", SequenceAt},
    {"SequenceLength", SequenceLength},
    {"SequenceMap", SequenceMap, "The length must not depend on the data."},
    {"SplitToSequence", SplitToSequence, "A scalar `split` is fixed."},
    {"ConcatFromSequence", ConcatFromSequence},
    {"Optional", Optional, "Whether it is empty must not depend on the data."},
    {"OptionalGetElement", OptionalGetElement},
    {"OptionalHasElement",
     [](Call& c) { return Values{ops::Number(DType::kBool, c.AnyInput(0) ? 1 : 0)}; }},
};

}  // namespace

ValueRef NewSequence(DType dtype, Sequence sequence) {
  ExpectFewItems(std::ssize(sequence.items));
  ValueRef value = NewValue(dtype, {});
  Note(value).sequence = std::make_shared<const Sequence>(std::move(sequence));
  return value;
}

ValueRef Stacked(GraphBuilder& graph, const Sequence& sequence) {
  if (sequence.items.empty()) return sequence.stacked;
  Values rows;
  for (const ValueRef& item : sequence.items) rows.push_back(ops::InsertAxis(graph, item, 0));
  return ops::Concat(graph, rows, 0);
}

ValueRef EmptyStackLike(const ValueRef& stack) {
  Dims dims = {0};
  for (const Expr& dim : Sublist(stack->shape, 1)) dims.push_back(AsInteger(dim).value_or(0));
  return NewConstant(Tensor(stack->dtype, dims));
}

std::span<const Operator> SequenceOperators() { return kOperators; }

}  // namespace tunesmith
