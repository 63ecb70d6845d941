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
  for (Graph& body : node.bodies) {
    ForEachCapture(body, [&](const ValueRef& value) {
      if (position.emplace(value, node.inputs.size()).second) node.inputs.push_back(value);
    });
  }
  for (Graph& body : node.bodies) {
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
  Carried(const ValueRef& initial, Assumption& assumed) : initial_(initial), assumed_(assumed) {
    assumed.open.resize(RankOf(initial));
  }

  bool is_fixed() const { return assumed_.kind == Kind::kFixed; }

  // The value as a new attempt at the body sees it. Adds the dimensions that the loop has to find.
  ValueRef Enter(GraphBuilder& graph, Exprs& found) const {
    if (is_fixed()) return initial_;
    Shape shape = initial_->shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (assumed_.open[axis]) shape[axis] = found.emplace_back(graph.NewSize());
    }
    return NewValue(initial_->dtype, shape);
  }

  // Returns whether the assumptions held, and otherwise revises them.
  bool Check(const ValueRef& given, const ValueRef& next) {
    if (const auto problem = Unlike(given, next))
      RefuseUnsupported("a value that it carries is in turn {}", *problem);
    auto& [kind, open] = assumed_;
    if (kind == (given == next ? Kind::kUnknown : Kind::kFixed)) {
      kind = given == next ? Kind::kFixed : Kind::kChanging;
      return false;
    }
    const AxisSet before = open;
    for (size_t axis = 0; axis < open.size(); ++axis)
      open[axis] = open[axis] || !SameSize(given->shape[axis], next->shape[axis]);
    return open == before;
  }

 private:
  using Kind = Assumption::Kind;

  ValueRef initial_;
  Assumption& assumed_;
};

void AddStacks(GraphBuilder& graph, Node& loop, const Values& items) {
  const Graph& body = loop.bodies[0];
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
  Node node{.kind = Node::Kind::kIf, .operations = {{"if"}}, .sizes = {condition}};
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
    node.bodies.push_back(WithOutputs(std::move(body->graph), body->results));
  return Finish(graph, std::move(node));
}

Values Loop(GraphBuilder& graph, const Expr& limit, const Expr& enter, const Values& initial,
            const LoopBody& build, Lessons* lessons) {
  std::vector<Assumption> afresh;
  std::vector<Assumption>& assumed = lessons != nullptr ? lessons->carried : afresh;
  assumed.resize(initial.size());
  std::vector<Carried> carried;
  for (const ValueRef& value : initial) carried.emplace_back(value, assumed[carried.size()]);
  for (;;) {
    Node node{.kind = Node::Kind::kLoop,
              .operations = {{"loop"}},
              .sizes = {limit, enter},
              .found = {graph.NewSize(limit)}};
    Values given;
    for (const Carried& value : carried) given.push_back(value.Enter(graph, node.found));
    Body body(graph);
    const Iteration iteration = build(body.builder, node.found[0], given);
    bool settled = true;
    for (size_t index = 0; index < carried.size(); ++index)
      settled &= carried[index].Check(given[index], iteration.next[index]);
    if (!settled) continue;

    Values results = initial;
    for (size_t index = 0; index < carried.size(); ++index) {
      if (carried[index].is_fixed()) continue;
      node.inputs.push_back(initial[index]);
      body.graph.inputs.push_back({"", given[index]});
      body.results.push_back(iteration.next[index]);
      results[index] =
          node.outputs.emplace_back(NewValue(given[index]->dtype, given[index]->shape));
    }
    node.carried = static_cast<int>(node.inputs.size());
    body.graph.proceed = iteration.proceed;
    node.bodies.push_back(
        WithOutputs(WithOutputs(std::move(body.graph), body.results), iteration.items));
    AppendInPlace(node);
    AddStacks(graph, node, iteration.items);
    const Values outputs = Finish(graph, std::move(node));
    results.insert(results.end(), outputs.end() - std::ssize(iteration.items), outputs.end());
    return results;
  }
}

}  // namespace tunesmith::ops
