// A check of indices becomes a routine that makes them safe to read through and leaves a report,
// and a Require that takes the report. The plan then needs nothing from the device to go on.

#include <algorithm>
#include <span>
#include <unordered_map>

#include "compiler/expr/size.h"
#include "compiler/graph/builder.h"
#include "compiler/passes/gpu_passes.h"

namespace tunesmith {
namespace {

class CheckDeferrer {
 public:
  void Run(Graph& graph) {
    for (std::span<Node> rest = graph.nodes; !rest.empty();) {
      if (IsIndexCheck(rest)) {
        IsSurelyMet(rest[0]) ? PassOn(rest[0]) : DeferIndexCheck(rest[0], rest[1]);
        rest = rest.subspan(2);
      } else if (IsRangeCheck(rest)) {
        DeferRangeCheck(rest[0], rest[3], rest.subspan(4));
        rest = rest.subspan(4);
      } else {
        NoteSource(rest[0]);
        nodes_.push_back(std::move(rest[0]));
        rest = rest.subspan(1);
      }
    }
    graph.nodes = std::move(nodes_);
  }

 private:
  static bool Tests(const Node& node, const Node& finder) {
    return node.Is<kind::Require>() && DependsOn(node.sizes[0], finder.found[0]);
  }

  // As ops::CheckedIndices makes it.
  static bool IsIndexCheck(std::span<const Node> nodes) {
    return nodes.size() >= 2 && nodes[0].Is("check_indices") && Tests(nodes[1], nodes[0]);
  }

  // As ops::RequireUpTo makes it.
  static bool IsRangeCheck(std::span<const Node> nodes) {
    return nodes.size() >= 4 && nodes[0].Is("up_to") && nodes[1].Is("all") &&
           nodes[2].Is("read_size") && Tests(nodes[3], nodes[2]) &&
           nodes[1].output()->shape.empty() &&
           (nodes[0].inputs[1]->constant || nodes[3].sizes.size() == 2);
  }

  // The constant that all the elements of `x` come from, or null.
  ValueRef SourceOf(const ValueRef& x) { return x->constant ? x : sources_[x]; }

  void NoteSource(const Node& node) {
    if (node.Is<kind::Reshape>() || node.Is(kind::Compute::Form::kView) || node.Is("gather") ||
        node.Is("gather_elements"))
      sources_[node.output()] = SourceOf(node.inputs[0]);
  }

  bool IsSurelyMet(const Node& check) {
    const ValueRef source = SourceOf(check.inputs[0]);
    if (!source || check.sizes.size() != 3) return false;
    const int64_t size = RangeOf(check.sizes[2]).min;
    return std::ranges::all_of(source->constant->ToVector<int64_t>(),
                               [&](int64_t index) { return index >= 0 && index < size; });
  }

  void PassOn(const Node& check) {
    nodes_.push_back({.kind = kind::Reshape{},
                      .origin = check.origin,
                      .operations = {OperationOn(1, "reshape")},
                      .inputs = {check.inputs[0]},
                      .outputs = {check.output()}});
    NoteSource(nodes_.back());
  }

  // The report has the two numbers of the message.
  void DeferIndexCheck(Node check, Node require) {
    Expr has_room = Bool(true);
    for (const Expr& bound : std::span(check.sizes).subspan(2))
      has_room = And(has_room, Less(0, bound));
    check.found.clear();
    require.sizes.resize(1);
    Add(std::move(check), 3, std::move(require), has_room);
  }

  void DeferRangeCheck(const Node& test, Node require, std::span<Node> later) {
    const ValueRef& x = test.inputs[0];
    const std::optional<Tensor>& fixed = test.inputs[1]->constant;
    const Expr most = fixed ? Expr(fixed->ToVector<int64_t>()[0]) : require.sizes[1];
    const ValueRef safe = NewValue(x->dtype, x->shape);
    for (Node& node : later) {
      if (!node.Is<kind::Append>()) std::ranges::replace(node.inputs, x, safe);
    }
    Add({.kind = kind::Routine{runtime::Routine::kIndices},
         .origin = test.origin,
         .operations = {OperationOn(1, "check_up_to")},
         .inputs = {x},
         .outputs = {safe},
         .sizes = {Product(x->shape), 1, most}},
        1, std::move(require), LessEqual(0, most));
  }

  // Where an axis is empty, no index is safe. So the host stops the run, which then fails with the
  // message of the report.
  void Add(Node check, int64_t words, Node require, const Expr& has_room) {
    const Expr can_go_on = Canonical(Or(has_room, Equal(check.sizes[0], 0)));
    const ValueRef report = check.outputs.emplace_back(NewValue(DType::kI64, {words}));
    Node stop{.kind = kind::Require{"it indexes an empty axis"},
              .origin = require.origin,
              .operations = require.operations,
              .sizes = {can_go_on}};
    require.inputs = {report};
    require.sizes[0] = Bool(true);
    nodes_.push_back(std::move(check));
    nodes_.push_back(std::move(require));
    if (!IsInteger(can_go_on, 1)) nodes_.push_back(std::move(stop));
  }

  std::vector<Node> nodes_;
  std::unordered_map<ValueRef, ValueRef> sources_;
};

}  // namespace

void DeferChecks(Graph& model) {
  ForEachGraph(model, [](Graph& graph) { CheckDeferrer().Run(graph); });
}

}  // namespace tunesmith
