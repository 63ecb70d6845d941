#include "compiler/ops/control.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/expr/size.h"
#include "compiler/graph/refusals.h"
#include "compiler/ops/append.h"
#include "compiler/ops/shape_rules.h"

namespace tunesmith::ops {
namespace {

// So that a length, and a small multiple of one, is the same number after a cast to int32.
constexpr int64_t kMaxCarriedItems = 1 << 24;

// Calls `visit` with each mention of a value that `body` neither makes nor takes.
void ForEachCapture(Graph& body, const std::function<void(ValueRef&)>& visit) {
  std::unordered_set<ValueRef> own;
  const auto consider = [&](ValueRef& value) {
    if (!value->constant && !own.contains(value)) visit(value);
  };
  for (const Port& input : body.inputs) own.insert(input.value);
  for (Node& node : body.nodes) {
    std::ranges::for_each(node.inputs, consider);
    own.insert(node.outputs.begin(), node.outputs.end());
  }
  for (Port& output : body.outputs) consider(output.value);
}

// Makes what the bodies capture inputs of theirs and of the node, and adds it.
Values Finish(GraphBuilder& graph, Node node) {
  std::unordered_map<ValueRef, size_t> position;
  for (Graph& body : node.bodies()) {
    ForEachCapture(body, [&](const ValueRef& value) {
      if (position.emplace(value, node.inputs.size()).second) node.inputs.push_back(value);
    });
  }
  for (Graph& body : node.bodies()) {
    for (size_t index = body.inputs.size(); index < node.inputs.size(); ++index) {
      body.inputs.push_back({"", NewValue(node.inputs[index]->dtype, node.inputs[index]->shape)});
    }
    ForEachCapture(body, [&](ValueRef& value) { value = body.inputs[position.at(value)].value; });
  }
  Values outputs = node.outputs;
  graph.Append(std::move(node));
  return outputs;
}

Graph WithOutputs(Graph graph, const Values& outputs) {
  for (const ValueRef& output : outputs) graph.outputs.push_back({"", output});
  return graph;
}

bool IsFoundIn(const Graph& body, const Expr& size) {
  return !AsInteger(size) && std::ranges::any_of(body.nodes, [&](const Node& node) {
    return std::ranges::any_of(node.found,
                               [&](const Expr& found) { return DependsOn(size, found); });
  });
}

// Why one value cannot stand for both, if it cannot.
std::optional<std::string> Unlike(const ValueRef& a, const ValueRef& b) {
  if (a->dtype == b->dtype && RankOf(a) == RankOf(b)) return std::nullopt;
  return fmt::format("{} {} and {} {}, and only the sizes may differ", Name(a->dtype),
                     ToString(a->shape), Name(b->dtype), ToString(b->shape));
}

// A value that a loop carries.
class Carried {
 public:
  Carried(const ValueRef& initial, bool is_sequence, Assumption& assumed)
      : initial_(initial), is_sequence_(is_sequence), assumed_(assumed) {
    assumed.open.resize(RankOf(initial));
  }

  bool is_fixed() const { return assumed_.kind == Kind::kFixed; }
  bool grows_steadily() const { return !is_fixed() && assumed_.growth > 0; }

  // Returns whether that is a new assumption.
  bool AssumeFixed() {
    if (assumed_.kind != Kind::kUnknown) return false;
    assumed_.kind = Kind::kFixed;
    return true;
  }

  // The input of a new attempt at the body. Adds the dimensions that the loop has to find.
  ValueRef Enter(GraphBuilder& graph, Exprs& found) const {
    if (is_fixed()) return initial_;
    Shape shape = initial_->shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t most = is_sequence_ && axis == 0 ? kMaxCarriedItems : kMaxElements;
      if (assumed_.open[axis]) shape[axis] = found.emplace_back(graph.NewSize(most));
    }
    return NewValue(initial_->dtype, shape);
  }

  // That input as the body sees it. A length in terms of the index shows which positions that are
  // computed from the index are the end.
  ValueRef Seen(GraphBuilder& body, const ValueRef& given, const Expr& index) const {
    if (!grows_steadily()) return given;
    const Expr length = body.Dimension(initial_->shape[0] + index * *assumed_.growth);
    return Reshape(body, given, With(given->shape, 0, length));
  }

  // Returns whether the assumptions held, and otherwise weakens them.
  bool Check(const ValueRef& seen, const ValueRef& next) {
    if (const auto problem = Unlike(seen, next))
      RefuseUnsupported("a value that it carries is in turn {}", *problem);
    auto& [kind, open, growth] = assumed_;
    if (is_fixed()) {
      if (seen != next) kind = Kind::kChanging;
      return is_fixed();
    }
    const Assumption before = assumed_;
    for (size_t axis = 0; axis < open.size(); ++axis)
      open[axis] = open[axis] || !SameSize(seen->shape[axis], next->shape[axis]);
    if (is_sequence_) {
      const int64_t gain = AsInteger(Canonical(next->shape[0] - seen->shape[0])).value_or(0);
      growth = gain > 0 && growth.value_or(gain) == gain ? gain : 0;
    }
    return open == before.open && growth.value_or(0) == before.growth.value_or(0);
  }

  // Holds the first value, or a next one, to the range that `Enter` gave the length.
  void Limit(GraphBuilder& graph, const ValueRef& value) const {
    if (!is_sequence_ || !assumed_.open[0]) return;
    graph.Require(LessEqual(value->shape[0], kMaxCarriedItems),
                  "it carries a sequence of {} items, and the limit is {}",
                  {value->shape[0], kMaxCarriedItems});
  }

 private:
  using Kind = Assumption::Kind;

  ValueRef initial_;
  bool is_sequence_;
  Assumption& assumed_;
};

// Once a carried value is known to be fixed, sizes and conditions may be known that were not. The
// kinds stay, so this happens once for each value and the builds do not double with each level.
void Reconsider(Lessons& lessons) {
  for (Assumption& assumed : lessons.carried)
    assumed = {assumed.kind, std::vector<bool>(assumed.open.size())};
  lessons.empty_stacks.clear();
  lessons.may_unroll = true;
  for (auto& [part, inner] : lessons.within) Reconsider(inner);
}

void AddStacks(GraphBuilder& graph, Node& loop, const Values& items) {
  const Graph& body = loop.bodies()[0];
  const bool runs_to_limit = IsInteger(Canonical(And(loop.sizes[1], body.proceed)), 1) &&
                             RangeOf(loop.sizes[0]).min < kMaxElements;
  const Expr count =
      runs_to_limit && IsShort(loop.sizes[0]) ? Canonical(Max(loop.sizes[0], 0)) : loop.found[0];
  const Exprs changing = loop.found;
  for (const ValueRef& item : items) {
    Shape shape = {count};
    for (const Expr& dim : item->shape) {
      const bool varies =
          IsFoundIn(body, dim) ||
          std::ranges::any_of(changing, [&](const Expr& size) { return DependsOn(dim, size); });
      shape.push_back(varies ? loop.found.emplace_back(graph.NewSize(dim)) : dim);
    }
    loop.outputs.push_back(NewValue(item->dtype, shape));
  }
}

}  // namespace

Values If(GraphBuilder& graph, const Expr& condition, Body& then, Body& otherwise) {
  Node node{.kind = kind::If{}, .operations = {{"if"}}, .sizes = {condition}};
  for (size_t index = 0; index < then.results.size(); ++index) {
    const ValueRef& a = then.results[index];
    const ValueRef& b = otherwise.results[index];
    if (const auto problem = Unlike(a, b))
      throw NotConstant("its branches give " + *problem, {}, {condition});
    Shape shape = a->shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (SameSize(shape[axis], b->shape[axis]) && !IsFoundIn(then.graph, shape[axis])) continue;
      shape[axis] = node.found.emplace_back(graph.NewSize(Max(shape[axis], b->shape[axis])));
    }
    node.outputs.push_back(NewValue(a->dtype, shape));
  }
  for (Body* body : {&then, &otherwise})
    std::get<kind::If>(node.kind).bodies.push_back(
        WithOutputs(std::move(body->graph), body->results));
  return Finish(graph, std::move(node));
}

Values Loop(GraphBuilder& graph, const Expr& limit, const Expr& enter, const Values& initial,
            const LoopBody& build, Lessons* lessons, const std::vector<bool>& is_sequence) {
  Lessons afresh;
  Lessons& learnt = lessons != nullptr ? *lessons : afresh;
  learnt.carried.resize(initial.size());
  std::vector<Carried> carried;
  for (size_t index = 0; index < initial.size(); ++index) {
    carried.emplace_back(initial[index], !is_sequence.empty() && is_sequence[index],
                         learnt.carried[index]);
  }
  for (;;) {
    const bool fills = std::ranges::any_of(carried, &Carried::grows_steadily);
    Node node{.kind = kind::Loop{},
              .operations = {{"loop"}},
              .sizes = {limit, enter},
              .found = {graph.NewSize(fills ? Min(limit, kMaxCarriedItems) : limit)}};
    Body body(graph);
    Values given;
    Values seen;
    for (const Carried& value : carried) {
      given.push_back(value.Enter(graph, node.found));
      seen.push_back(value.Seen(body.builder, given.back(), node.found[0]));
    }
    Iteration iteration;
    bool knows_more = false;
    try {
      iteration = build(body.builder, node.found[0], seen);
      for (size_t index = 0; index < carried.size(); ++index)
        knows_more |= given[index] == iteration.next[index] && carried[index].AssumeFixed();
    } catch (const Unsupported&) {
      // The body may need one of the values at compile time. The next attempt shows which change.
      for (Carried& value : carried) knows_more |= value.AssumeFixed();
      if (!knows_more) throw;
    }
    if (knows_more) {
      Reconsider(learnt);
      continue;
    }
    bool settled = true;
    for (size_t index = 0; index < carried.size(); ++index)
      settled &= carried[index].Check(seen[index], iteration.next[index]);
    if (!settled) continue;

    Values results = initial;
    for (size_t index = 0; index < carried.size(); ++index) {
      if (carried[index].is_fixed()) continue;
      carried[index].Limit(graph, initial[index]);
      carried[index].Limit(body.builder, iteration.next[index]);
      node.inputs.push_back(initial[index]);
      body.graph.inputs.push_back({"", given[index]});
      body.results.push_back(iteration.next[index]);
      results[index] =
          node.outputs.emplace_back(NewValue(given[index]->dtype, given[index]->shape));
    }
    kind::Loop& loop = std::get<kind::Loop>(node.kind);
    loop.carried = static_cast<int>(node.inputs.size());
    loop.is_stable = iteration.is_stable;
    body.graph.proceed = iteration.proceed;
    loop.bodies.push_back(
        WithOutputs(WithOutputs(std::move(body.graph), body.results), iteration.items));
    AppendInPlace(node);
    AddStacks(graph, node, iteration.items);
    const Values outputs = Finish(graph, std::move(node));
    results.insert(results.end(), outputs.end() - std::ssize(iteration.items), outputs.end());
    return results;
  }
}

}  // namespace tunesmith::ops
