#include <algorithm>
#include <span>

#include "compiler/expr/size.h"
#include "compiler/forms/parts.h"
#include "compiler/passes/joining.h"
#include "compiler/passes/passes.h"

namespace tunesmith {
namespace {

// In one step. Beyond this, threads gain more than kernels of their own cost.
constexpr double kMostMultiplications = 1 << 16;

// How a view's place in its owner moves with the steps, if it does so evenly.
std::optional<int64_t> PaceOf(const Value& view, const Expr& step) {
  if (!AsInteger(Canonical(Substitute(view.offset, {{step, 0}})))) return std::nullopt;
  return FixedStrideOf(view.offset, step);
}

bool IsSmallRecurrence(const Node& loop) {
  if (!loop.Is<kind::Loop>() || !loop.As<kind::Loop>().is_stable || loop.carried() == 0 ||
      loop.found.size() != 1 || AsInteger(loop.sizes[0]) < 2)
    return false;
  const Graph& body = loop.bodies()[0];
  const auto captured = std::span(body.inputs).subspan(loop.carried());
  const auto can_read = [&](const ValueRef& input) {
    if (OwnerOf(input)->constant) return AsInteger(input->offset).has_value();
    return std::ranges::count(captured, OwnerOf(input), &Port::value) > 0
               ? PaceOf(*input, loop.found[0]).has_value()
               : CanReadWithin(*input);
  };
  double multiplications = 0;
  for (const Node& node : body.nodes) {
    if (!node.Is<kind::Compute>() || !SizesUsedBy(node).empty() || node.output()->owner ||

        !std::ranges::all_of(node.inputs, can_read))
      return false;
    const Stage& stage = node.stages()[0];
    if (PointsIn(stage.spatial + stage.reduced) == 0) return false;
    if (IsProduct(stage)) multiplications += PointsIn(stage.spatial + stage.reduced);
  }
  const auto is_plain = [&](const Port& output) {
    return !output.value->owner && output.value->dtype == body.outputs[0].value->dtype;
  };
  return multiplications <= kMostMultiplications && std::ranges::all_of(body.outputs, is_plain) &&
         !IsHalf(body.outputs[0].value->dtype);
}

// Makes one node of a loop. Its output has all the loop's, one after the other.
class Roller {
 public:
  explicit Roller(const Node& loop)
      : loop_(loop), body_(loop.bodies()[0]), step_{loop.found[0], loop.sizes[0]} {}

  Node Run() && {
    for (int index = 0; index < loop_.carried(); ++index) AddState(index);
    for (Node node : body_.nodes) {
      for (ValueRef& input : node.inputs) input = FromOutside(input);
      nodes_.push_back(std::move(node));
    }
    AddResults();
    Node node = Joined(nodes_);
    node.origin = loop_.origin;
    node.compute().steps = {step_};
    return node;
  }

 private:
  void AddMap(Operation operation, Values inputs, const ValueRef& output,
              const std::function<Expr(const Exprs&)>& value) {
    nodes_.push_back({.kind = kind::Compute{{Map(output->shape, value)}},
                      .operations = {std::move(operation)},
                      .inputs = std::move(inputs),
                      .outputs = {output}});
  }

  // A state is its first value, and then what the step before made. The key has that in `recur`,
  // since an operation can name only earlier results.
  void AddState(int index) {
    const ValueRef& state = body_.inputs[index].value;
    AddMap(OperationOn(1, "state"), {loop_.inputs[index], body_.outputs[index].value}, state,
           [&](const Exprs& at) {
             return Select(Equal(step_.variable, 0), Read(1, state->dtype, at),
                           Read(2, state->dtype, at));
           });
  }

  // What the body takes from outside, in the outside's terms. A part that moves with the steps is
  // picked from a view that has them all.
  ValueRef FromOutside(const ValueRef& input) {
    const auto port = std::ranges::find(body_.inputs, OwnerOf(input), &Port::value);
    const ptrdiff_t index = port - body_.inputs.begin();
    if (port == body_.inputs.end() || index < loop_.carried()) return input;
    const ValueRef& given = loop_.inputs[index];
    const int64_t pace = PaceOf(*input, step_.variable).value();
    const Expr last = step_.extent - 1;
    const auto view = std::make_shared<Value>(*input);
    view->owner = OwnerOf(given);
    view->offset = given->offset +
                   Canonical(Substitute(input->offset, {{step_.variable, pace < 0 ? last : 0}}));
    if (pace == 0) return view;

    view->shape.insert(view->shape.begin(), step_.extent);
    view->strides.insert(view->strides.begin(), std::abs(pace));
    ValueRef part = NewValue(input->dtype, input->shape);
    AddMap(OperationOn(1, "each", {Flag("backwards", pace < 0)}), {view}, part, [&](Exprs at) {
      at.insert(at.begin(), pace < 0 ? last - step_.variable : step_.variable);
      return Read(1, part->dtype, at);
    });
    return part;
  }

  void AddResults() {
    Node node{.operations = {OperationOn(body_.outputs.size(), "recur",
                                         {{"steps", step_.extent}, {"states", loop_.carried()}})}};
    Expr size = 0;
    for (int index = 0; index < body_.outputs.size(); ++index) {
      const ValueRef& result = node.inputs.emplace_back(body_.outputs[index].value);
      Stage stage =
          Map(result->shape, [&](const Exprs& at) { return Read(1 + index, result->dtype, at); });
      const Expr item = index < loop_.carried() ? 0 : step_.variable * Product(result->shape);
      stage.at = {size + item + Ravel(stage.at, result->shape)};
      node.compute().stages.push_back(std::move(stage));
      size = size + Product(loop_.outputs[index]->shape);
    }
    node.outputs = {NewValue(node.inputs[0]->dtype, {size})};
    nodes_.push_back(std::move(node));
  }

  const Node& loop_;
  const Graph& body_;
  Axis step_;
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

}  // namespace

void RollRecurrences(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (!IsSmallRecurrence(node)) continue;
    Node rolled = Roller(node).Run();
    PlaceSideBySide(graph, node.outputs, rolled.output());
    node = std::move(rolled);
  }
}

}  // namespace tunesmith
