// If, Loop and Scan.

#include <algorithm>

#include "compiler/expr/size.h"
#include "compiler/graph/facts.h"
#include "compiler/graph/refusals.h"
#include "compiler/ops/control.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/sequence.h"
#include "compiler/ops/shared.h"
#include "support/abridge.h"

namespace tunesmith {
namespace {

constexpr int64_t kMaxUnrolled = 1024;

Expr Truth(GraphBuilder& graph, const ValueRef& condition) {
  if (ExpectTensor(condition, "its condition")->dtype != DType::kBool)
    Refuse("its condition must be a bool");
  return graph.Element(ops::AsScalar(graph, condition, "its condition"), 0);
}

bool IsSequence(const ValueRef& value) { return value && FactsOf(value).sequence; }

Values Sublist(const Values& values, size_t begin, size_t end = SIZE_MAX) {
  return {values.begin() + static_cast<ptrdiff_t>(begin),
          values.begin() + static_cast<ptrdiff_t>(std::min(end, values.size()))};
}

// Gives two branches the tensors that stand for one output. Returns the length if it is a list.
std::optional<size_t> AddResults(ops::Body& then, const ValueRef& a, ops::Body& otherwise,
                                 const ValueRef& b) {
  if (!a || !b)
    RefuseUnsupported("an optional that it gives may be empty, which only a run could tell");
  if (IsSequence(a) != IsSequence(b))
    RefuseUnsupported("one branch gives a sequence and the other a tensor");
  Values firsts = {a};
  Values seconds = {b};
  const bool lists = IsSequence(a) && !FactsOf(a).sequence->stacked &&
                     !FactsOf(b).sequence->stacked &&
                     FactsOf(a).sequence->items.size() == FactsOf(b).sequence->items.size();
  if (lists) {
    firsts = FactsOf(a).sequence->items;
    seconds = FactsOf(b).sequence->items;
  } else if (IsSequence(a)) {
    firsts = {Stacked(then.builder, *FactsOf(a).sequence)};
    seconds = {Stacked(otherwise.builder, *FactsOf(b).sequence)};
    if (!firsts[0]) firsts = {EmptyStackLike(seconds[0])};
    if (!seconds[0]) seconds = {EmptyStackLike(firsts[0])};
  }
  std::ranges::copy(firsts, std::back_inserter(then.results));
  std::ranges::copy(seconds, std::back_inserter(otherwise.results));
  return lists ? std::optional(firsts.size()) : std::nullopt;
}

// Whether an error says that no run of a graph can succeed on its shapes.
bool IsMisfit(const UserError& error) {
  return error.status() == Status::kRefused && dynamic_cast<const Unsupported*>(&error) == nullptr;
}

// A branch that only a run can choose.
struct Branch {
  Branch(GraphBuilder& outer, const Subgraph& source) : body(outer) {
    try {
      outputs = source.build(body.builder, {});
    } catch (const UserError& error) {
      if (!IsMisfit(error)) throw;
      misfit = error.what();
    }
  }

  ops::Body body;
  Values outputs;
  std::optional<std::string> misfit;  // Why no run of it can succeed on these shapes.
};

// A run takes `fitting` or fails. So it needs no If, and the sizes that it gives stay known.
Values InlineOnly(GraphBuilder& graph, const Expr& taken, Branch& fitting, const Branch& other) {
  graph.Require(taken,
                Abridged("it takes a branch that does not fit the shapes: " + *other.misfit));
  for (Node& node : fitting.body.graph.nodes) graph.Append(std::move(node));
  return fitting.outputs;
}

Values If(Call& call) {
  const Subgraph branches[] = {call.Required<Subgraph>("then_branch"),
                               call.Required<Subgraph>("else_branch")};
  for (const Subgraph& branch : branches) branch.ExpectArity(0, call.output_count());
  const Expr condition = Truth(call.graph, call.StoredInput(0));
  if (AsInteger(condition)) return branches[IsInteger(condition, 1) ? 0 : 1].build(call.graph, {});

  Branch then(call.graph, branches[0]);
  Branch otherwise(call.graph, branches[1]);
  if (then.misfit && otherwise.misfit)
    Refuse("neither of its branches fits the shapes:\n  {}\n  {}", *then.misfit, *otherwise.misfit);
  if (otherwise.misfit) return InlineOnly(call.graph, condition, then, otherwise);
  if (then.misfit) return InlineOnly(call.graph, Not(condition), otherwise, then);

  Values outputs = then.outputs;
  std::vector<std::optional<size_t>> lengths;
  for (size_t index = 0; index < outputs.size(); ++index)
    lengths.push_back(
        AddResults(then.body, outputs[index], otherwise.body, otherwise.outputs[index]));

  const Values tensors = ops::If(call.graph, condition, then.body, otherwise.body);
  for (size_t index = 0, next = 0; index < outputs.size(); next += lengths[index++].value_or(1)) {
    const Values parts = Sublist(tensors, next, next + lengths[index].value_or(1));
    outputs[index] =
        !IsSequence(outputs[index])
            ? parts[0]
            : NewSequence(outputs[index]->dtype,
                          lengths[index] ? Sequence{parts} : Sequence{.stacked = parts[0]});
  }
  return outputs;
}

class LoopImport {
 public:
  explicit LoopImport(Call& call) : graph_(call.graph), body_(call.Required<Subgraph>("body")) {
    for (size_t index = 2; index < call.input_count(); ++index)
      initial_.push_back(call.AnyInput(index));
    body_.ExpectArity(2 + initial_.size(), 1 + std::max(call.output_count(), initial_.size()));
    if (call.OptionalInput(0)) limit_ = call.SizeInput(0);
    if (call.OptionalInput(1)) enter_ = Truth(graph_, call.StoredInput(1));
    // The specification has a loop with a count and no first condition ignore those of its body.
    conditional_ = call.OptionalInput(1) || !call.OptionalInput(0);
    for (size_t index = initial_.size(); index < call.output_count(); ++index)
      stacks_results_ |= call.Wants(index);
  }

  Values Build() try {
    // A list can hold items of different shapes, and a stack cannot.
    if (body_.uses_sequences && body_.lessons->may_unroll && IsInteger(enter_, 1) &&
        AsInteger(limit_) > 0 && AsInteger(limit_) <= kMaxUnrolled) {
      if (std::optional<Values> outputs = Unroll()) return *outputs;
      body_.lessons->may_unroll = false;
    }
    const auto body = [&](GraphBuilder& inner, const Expr& index, const Values& carried) {
      ops::Iteration iteration = Iterate(inner, index, FromTensors(carried));
      for (size_t i = 0; i < carried.size(); ++i)
        iteration.next[i] = ToTensor(inner, iteration.next[i], i, carried[i]);
      return iteration;
    };
    std::vector<bool> is_sequence;
    std::ranges::transform(initial_, std::back_inserter(is_sequence), IsSequence);
    return FromTensors(
        ops::Loop(graph_, limit_, enter_, InitialTensors(), body, body_.lessons, is_sequence));
  } catch (const MisfitBody& misfit) {
    graph_.Require(Not(Runs()),
                   Abridged("it runs a body that does not fit the shapes: " + misfit.reason));
    return initial_;
  }

 private:
  // Every attempt at the body covers the first iteration, so a run skips the loop or fails.
  struct MisfitBody {
    std::string reason;
  };

  Expr Runs() const { return Canonical(And(enter_, Less(0, limit_))); }

  Values BuildBody(GraphBuilder& graph, const Values& arguments) const try {
    return body_.build(graph, arguments);
  } catch (const UserError& error) {
    // Only the body could give a stack its type and rank.
    if (!IsMisfit(error) || IsInteger(Runs(), 1) || stacks_results_) throw;
    throw MisfitBody{error.what()};
  }

  ops::Iteration Iterate(GraphBuilder& graph, const Expr& index, Values carried) const {
    carried.insert(carried.begin(), {ops::Reshape(graph, ops::Sizes(graph, {index}), {}),
                                     ops::Number(DType::kBool, 1)});
    const Values results = BuildBody(graph, carried);
    ops::Iteration iteration{Sublist(results, 1, 1 + initial_.size()),
                             Sublist(results, 1 + initial_.size())};
    for (const ValueRef& item : iteration.items) ExpectTensor(item, "a result that it stacks");
    if (conditional_) iteration.proceed = Truth(graph, results[0]);
    return iteration;
  }

  // Nothing if a condition turns out to depend on the data.
  std::optional<Values> Unroll() const {
    Values outputs = initial_;
    std::vector<Sequence> stacks(body_.outputs - 1 - initial_.size());
    for (int64_t index = 0; index < Fixed(limit_); ++index) {
      const ops::Iteration iteration = Iterate(graph_, index, outputs);
      outputs = iteration.next;
      for (size_t i = 0; i < stacks.size(); ++i) stacks[i].items.push_back(iteration.items[i]);
      const bool last = index + 1 == Fixed(limit_) || IsInteger(iteration.proceed, 0);
      if (!last && !AsInteger(iteration.proceed)) return std::nullopt;
      // They may not hold for another iteration, whose shapes can be any others.
      if (index > 0 || !last) body_.lessons->within.clear();
      if (last) break;
    }
    for (const Sequence& stack : stacks) outputs.push_back(Stacked(graph_, stack));
    return outputs;
  }

  Values FromTensors(Values tensors) const {
    for (size_t index = 0; index < initial_.size(); ++index) {
      if (IsSequence(initial_[index]))
        tensors[index] = NewSequence(tensors[index]->dtype, {.stacked = tensors[index]});
    }
    return tensors;
  }

  // `like` gives the items of an empty list their shape.
  ValueRef ToTensor(GraphBuilder& graph, const ValueRef& value, size_t index,
                    const ValueRef& like) const {
    if (!IsSequence(initial_[index])) return ExpectTensor(value, "a value that it carries");
    if (!IsSequence(value)) Refuse("it carries a sequence that turns into something else");
    const ValueRef stack = Stacked(graph, *FactsOf(value).sequence);
    return stack || !like ? stack : EmptyStackLike(like);
  }

  // Only a trial of the body shows what goes into a list that starts empty.
  Values InitialTensors() const {
    std::map<size_t, ValueRef>& empty_stacks = body_.lessons->empty_stacks;
    Values tensors;
    for (size_t index = 0; index < initial_.size(); ++index) {
      const ValueRef tensor = ToTensor(graph_, initial_[index], index, nullptr);
      tensors.push_back(tensor ? tensor : empty_stacks[index]);
    }
    if (std::ranges::count(tensors, nullptr) == 0) return tensors;
    ops::Body trial(graph_);
    const Values next = Iterate(trial.builder, graph_.NewSize(limit_), initial_).next;
    for (size_t index = 0; index < tensors.size(); ++index) {
      if (tensors[index]) continue;
      const ValueRef stack = ToTensor(trial.builder, next[index], index, nullptr);
      if (!stack) RefuseUnsupported("it carries a sequence that stays empty");
      tensors[index] = empty_stacks[index] = EmptyStackLike(stack);
    }
    return tensors;
  }

  GraphBuilder& graph_;
  Subgraph body_;
  Values initial_;
  Expr limit_ = INT64_MAX;
  Expr enter_ = Bool(true);
  bool conditional_;
  bool stacks_results_ = false;
};

// An attribute with an item for each of `count` tensors.
Dims ForEach(Call& call, const std::string& name, size_t count) {
  Dims list = call.Find<Dims>(name).value_or(Dims(count, 0));
  if (list.size() != count) Refuse("{} has {} items, expected {}", name, list.size(), count);
  return list;
}

// Runs a body along the first axis of the inputs that follow the `states`.
Values ScanFirstAxis(GraphBuilder& graph, const Values& inputs, size_t states,
                     const Dims& backwards,
                     const std::function<Values(GraphBuilder&, const Values&)>& build,
                     Lessons* lessons) {
  const Values scanned = Sublist(inputs, states);
  for (const ValueRef& input : scanned) {
    ExpectRankAtLeast(input, 1);
    graph.Require(Equal(input->shape[0], scanned[0]->shape[0]), "it scans both {} and {} steps",
                  {scanned[0]->shape[0], input->shape[0]});
  }
  const Expr steps = scanned[0]->shape[0];
  return ops::Loop(
      graph, steps, Bool(true), Sublist(inputs, 0, states),
      [&](GraphBuilder& body, const Expr& step, Values arguments) {
        for (size_t index = 0; index < scanned.size(); ++index) {
          arguments.push_back(
              ops::Pick(body, scanned[index], 0, backwards[index] != 0 ? steps - 1 - step : step));
        }
        const Values results = build(body, arguments);
        for (const ValueRef& result : results) ExpectTensor(result, "a result of its body");
        return ops::Iteration{Sublist(results, 0, states), Sublist(results, states)};
      },
      lessons);
}

Values Scan(Call& call) {
  GraphBuilder& graph = call.graph;
  // Opset 8 has a first input for lengths, and a batch axis in front of everything.
  const bool batched = call.opset < 9;
  if (batched && call.AnyInput(0)) RefuseUnsupported("sequence_lens is not supported");
  Values inputs;
  for (size_t index = batched ? 1 : 0; index < call.input_count(); ++index)
    inputs.push_back(call.StoredInput(index));
  const int64_t scanned = call.Required<int64_t>("num_scan_inputs");
  if (scanned < 1 || scanned > inputs.size()) Refuse("num_scan_inputs is {}", scanned);
  const size_t states = inputs.size() - scanned;
  const auto body = call.Required<Subgraph>("body");
  body.ExpectArity(inputs.size(), std::max(call.output_count(), states));
  if (batched) {
    const Dims backwards = ForEach(call, "directions", scanned);
    return ScanFirstAxis(
        graph, inputs, 0, Dims(inputs.size(), 0),
        [&](GraphBuilder& inner, const Values& item) {
          return ScanFirstAxis(inner, item, states, backwards, body.build, body.lessons);
        },
        nullptr);
  }

  const Dims input_axes = ForEach(call, "scan_input_axes", scanned);
  for (int64_t index = 0; index < scanned; ++index) {
    ValueRef& input = inputs[states + index];
    input = ops::MoveAxis(graph, input, NormalizeAxis(input_axes[index], RankOf(input)), 0);
  }
  Values outputs =
      ScanFirstAxis(graph, inputs, states, ForEach(call, "scan_input_directions", scanned),
                    body.build, body.lessons);
  const Dims output_axes = ForEach(call, "scan_output_axes", outputs.size() - states);
  const Dims backwards = ForEach(call, "scan_output_directions", outputs.size() - states);
  for (size_t index = 0; index < output_axes.size(); ++index) {
    ValueRef& output = outputs[states + index];
    if (backwards[index] != 0) output = ops::Reverse(graph, output, 0);
    output = ops::MoveAxis(graph, output, 0, NormalizeAxis(output_axes[index], RankOf(output)));
  }
  return outputs;
}

constexpr Operator kOperators[] = {
    {"If", If, "Unless the condition is known, both branches give the same types and ranks."},
    {"Loop", [](Call& call) { return LoopImport(call).Build(); },
     "A carried value keeps its type and rank."},
    {"Scan", Scan, "No `sequence_lens` (opset 8)."},
};

}  // namespace

std::span<const Operator> ControlFlowOperators() { return kOperators; }

}  // namespace tunesmith
