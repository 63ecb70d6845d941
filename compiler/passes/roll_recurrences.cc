#include <algorithm>
#include <span>

#include "compiler/expr/size.h"
#include "compiler/forms/parts.h"
#include "compiler/passes/gpu_passes.h"
#include "compiler/passes/joining.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/steps.h"

namespace tunesmith {
namespace {

// How a view's place in its owner moves with the steps, if it does so evenly and one way.
std::optional<Expr> PaceOf(const Value& view, const Expr& step) {
  const std::optional<Expr> pace = StrideOf(view.offset, step);
  if (!pace || DependsOn(*pace, step)) return std::nullopt;
  const Interval range = RangeOf(*pace);
  return range.min >= 0 || range.max <= 0 ? std::optional(Canonical(*pace)) : std::nullopt;
}

bool CanRoll(const Node& loop) {
  if (!loop.Is<kind::Loop>() || !loop.As<kind::Loop>().is_stable || loop.carried() == 0 ||
      loop.found.size() != 1 || RangeOf(loop.sizes[0]).max < 2)
    return false;
  const Graph& body = loop.bodies()[0];
  const auto captured = std::span(body.inputs).subspan(loop.carried());
  const auto can_read = [&](const ValueRef& input) {
    if (OwnerOf(input)->constant) return AsInteger(input->offset).has_value();
    return std::ranges::count(captured, OwnerOf(input), &Port::value) > 0
               ? PaceOf(*input, loop.found[0]).has_value()
               : CanReadWithin(*input);
  };
  const auto can_join = [&](const Node& node) {
    return node.Is<kind::Compute>() && !node.output()->owner &&
           std::ranges::count(SizesUsedBy(node), loop.found[0].get(), &Expr::get) == 0 &&
           std::ranges::all_of(node.inputs, can_read) &&
           PointsIn(node.stages()[0].spatial + node.stages()[0].reduced) > 0;
  };
  const auto is_plain = [&](const Port& output) {
    return !output.value->owner && output.value->dtype == body.outputs[0].value->dtype;
  };
  return std::ranges::all_of(body.nodes, can_join) && std::ranges::all_of(body.outputs, is_plain) &&
         !IsHalf(body.outputs[0].value->dtype);
}

double MultiplicationsPerStep(const Node& loop) {
  double multiplications = 0;
  for (const Node& node : loop.bodies()[0].nodes) {
    const Stage& stage = node.stages()[0];
    if (IsProduct(stage)) multiplications += PointsIn(stage.spatial + stage.reduced);
  }
  return multiplications;
}

// Beyond this, threads gain more than kernels of their own cost.
bool SuitsOneThread(const Node& loop) {
  return CanRoll(loop) && SizesUsedBy(loop).empty() && MultiplicationsPerStep(loop) <= 1 << 16;
}

// A block reads all the weights in each step. From the L2 cache, 1 MiB takes it about as long as
// the launches and copies of a loop's step would. With many samples, a product that shares those
// reads wins. An open batch is taken to be small.
bool SuitsBlocks(const Node& loop) {
  constexpr double kMostWeights = 1 << 18;
  constexpr double kMostReads = 1 << 24;
  if (!CanRoll(loop)) return false;
  const Expr& batch = loop.outputs[0]->shape[0];
  const double weights = MultiplicationsPerStep(loop) / static_cast<double>(Typical(batch));
  return weights <= kMostWeights &&
         weights * static_cast<double>(AsInteger(batch).value_or(1)) <= kMostReads;
}

// Makes one node of a loop.
class Roller {
 public:
  explicit Roller(const Node& loop)
      : loop_(loop), body_(loop.bodies()[0]), steps_{loop.found[0], loop.sizes[0]} {}

  Node Run() && {
    Values results;
    for (const Port& result : body_.outputs) results.push_back(result.value);
    for (int index = 0; index < loop_.carried(); ++index)
      nodes_.push_back(steps_.State(loop_.inputs[index], body_.inputs[index].value));
    for (Node node : body_.nodes) {
      for (ValueRef& input : node.inputs) input = FromOutside(input);
      nodes_.push_back(std::move(node));
    }
    Node node = steps_.Rolled(std::move(nodes_), loop_.carried(), results);
    node.origin = loop_.origin;
    return node;
  }

 private:
  // What the body takes from outside, in the outside's terms. A part that moves with the steps is
  // picked from a view that has them all.
  ValueRef FromOutside(const ValueRef& input) {
    const auto port = std::ranges::find(body_.inputs, OwnerOf(input), &Port::value);
    const ptrdiff_t index = port - body_.inputs.begin();
    if (port == body_.inputs.end() || index < loop_.carried()) return input;
    const ValueRef& given = loop_.inputs[index];
    const Expr pace = PaceOf(*input, steps_.index).value();
    const bool backwards = RangeOf(pace).min < 0;
    const Expr first = backwards ? steps_.length - 1 : 0;
    const auto view = std::make_shared<Value>(*input);
    view->owner = OwnerOf(given);
    view->offset = given->offset + Canonical(Substitute(input->offset, {{steps_.index, first}}));
    if (IsInteger(pace, 0)) return view;
    view->shape.insert(view->shape.begin(), steps_.length);
    view->strides.insert(view->strides.begin(), backwards ? Canonical(-pace) : pace);
    return nodes_.emplace_back(steps_.Each(view, backwards)).output();
  }

  const Node& loop_;
  const Graph& body_;
  Steps steps_;
  std::vector<Node> nodes_;
};

// Makes `parts`, and the views of them that the graph has, views of `whole`.
void PlaceSideBySide(Graph& graph, const Values& parts, const ValueRef& whole) {
  Expr offset = 0;
  for (const ValueRef& part : parts) {
    const auto follow = [&](const ValueRef& view) {
      if (view->owner != part) return;
      view->owner = whole;
      view->offset = view->offset + offset;
    };
    for (const Node& node : graph.nodes) std::ranges::for_each(node.inputs, follow);
    for (const Port& output : graph.outputs) follow(output.value);
    part->owner = whole;
    part->offset = offset;
    offset = offset + Product(part->shape);
  }
}

void Roll(Graph& graph, Node& loop) {
  Node rolled = Roller(loop).Run();
  PlaceSideBySide(graph, loop.outputs, rolled.output());
  loop = std::move(rolled);
}

// Puts the items of `more` among those of `items`, so that the carried ones of both come first.
template <typename T>
void Interleave(std::vector<T>& items, int carried, const std::vector<T>& more, int more_carried) {
  items.insert(items.end(), more.begin() + more_carried, more.end());
  items.insert(items.begin() + carried, more.begin(), more.begin() + more_carried);
}

// One loop that takes the steps of two, whose bodies have their step only in the offsets of views.
Node InStep(Node loop, const Node& other) {
  Graph& body = loop.bodies()[0];
  const Graph& second = other.bodies()[0];
  for (const Node& node : second.nodes) {
    for (const ValueRef& input : node.inputs)
      input->offset = Substitute(input->offset, {{other.found[0], loop.found[0]}});
    body.nodes.push_back(node);
  }
  int& carried = std::get<kind::Loop>(loop.kind).carried;
  Interleave(loop.inputs, carried, other.inputs, other.carried());
  Interleave(loop.outputs, carried, other.outputs, other.carried());
  Interleave(body.inputs, carried, second.inputs, other.carried());
  Interleave(body.outputs, carried, second.outputs, other.carried());
  carried += other.carried();
  return loop;
}

using Position = std::vector<Node>::iterator;

// The loop of the same layer that runs the other way, if nothing before it needs the results of the
// first. Otherwise the end.
Position OtherDirection(Position first, Position end) {
  const auto reads_first = [&](const Node& node) {
    return std::ranges::any_of(node.inputs, [&](const ValueRef& input) {
      return std::ranges::count(first->outputs, OwnerOf(input)) > 0;
    });
  };
  const auto second = std::find_if(
      first + 1, end, [&](const Node& node) { return node.Is<kind::Loop>() || reads_first(node); });
  const bool is_alike = second != end && !reads_first(*second) && second->origin == first->origin &&
                        SuitsBlocks(*second) && Same(first->sizes[0], second->sizes[0]) &&
                        Same(first->output()->shape, second->output()->shape) &&
                        first->output()->dtype == second->output()->dtype;
  return is_alike ? second : end;
}

}  // namespace

void RollRecurrences(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (SuitsOneThread(node)) Roll(graph, node);
  }
}

// The two directions of a layer become one node, where the second stood, to run side by side.
void RollRecurrencesForBlocks(Graph& graph) {
  for (auto loop = graph.nodes.begin(); loop != graph.nodes.end(); ++loop) {
    if (!SuitsBlocks(*loop)) continue;
    if (const auto other = OtherDirection(loop, graph.nodes.end()); other != graph.nodes.end()) {
      *other = InStep(std::move(*loop), *other);
      const ptrdiff_t between = other - loop - 1;
      loop = graph.nodes.erase(loop) + between;
    }
    Roll(graph, *loop);
  }
}

}  // namespace tunesmith
