// Walks both graphs back from their outputs. It compares formulas and the order of elements, so
// reshapes and axes of size 1 make no difference, nor does arithmetic that only went into shapes.

#include "compiler/onnx/likeness.h"

#include <algorithm>
#include <set>

#include "compiler/ops/shape_rules.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// A stage as one sample sees it, without the loops and axes of size 1.
struct Outline {
  Exprs variables;
  Exprs spatial_extents;
  Exprs reduced_extents;
  Exprs formulas;
};

// The indices that choose anything, each followed by the size of its axis.
Exprs Choices(const Exprs& indices, const Shape& shape) {
  Exprs choices;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!IsInteger(shape[axis], 1) || !IsInteger(indices[axis], 0))
      choices.insert(choices.end(), {indices[axis], shape[axis]});
  }
  return choices;
}

bool AllSame(const Exprs& a, const Exprs& b) {
  return std::ranges::equal(a, b, [](const Expr& x, const Expr& y) { return Same(x, y); });
}

// One of the two graphs.
class Side {
 public:
  Side(const Graph& graph, SampleAxes axes, int64_t samples)
      : graph_(graph), axes_(std::move(axes)), samples_(samples) {
    for (const Node& node : graph.nodes) {
      for (const ValueRef& output : node.outputs) makers_[output] = &node;
    }
  }

  const Node* MakerOf(const ValueRef& value) const {
    return makers_.contains(value) ? makers_.at(value) : nullptr;
  }

  ValueRef BeforeReshapes(ValueRef value) const {
    while (MakerOf(value) != nullptr && MakerOf(value)->Is<kind::Reshape>())
      value = MakerOf(value)->inputs[0];
    return value;
  }

  std::optional<size_t> InputIndexOf(const ValueRef& value) const {
    const auto port = std::ranges::find(graph_.inputs, value, &Port::value);
    if (port == graph_.inputs.end()) return std::nullopt;
    return port - graph_.inputs.begin();
  }

  Shape ShapeOfSample(const ValueRef& value) const {
    if (!axes_.contains(value)) return value->shape;
    const int axis = axes_.at(value);
    return With(value->shape, axis, value->shape[axis] / samples_);
  }

  Outline OutlineOf(const Node& node, Stage stage) const {
    const Values operands = OperandsOf(node);
    const ValueRef& output = operands[stage.operand];
    Outline outline;
    Bindings zeros;
    const auto add = [&](const Axis& loop, Exprs& extents) {
      const bool over_samples = axes_.contains(output) &&
                                Same(stage.at[axes_.at(output)], loop.variable) &&
                                Same(output->shape[axes_.at(output)], loop.extent);
      const Expr extent = over_samples ? loop.extent / samples_ : loop.extent;
      if (IsInteger(extent, 1)) {
        zeros.emplace_back(loop.variable, 0);
      } else {
        outline.variables.push_back(loop.variable);
        extents.push_back(extent);
      }
    };
    for (const Axis& loop : stage.spatial) add(loop, outline.spatial_extents);
    for (const Axis& loop : stage.reduced) add(loop, outline.reduced_extents);

    const bool reduces = stage.reducer != Reducer::kNone;
    stage.value = Substitute(stage.value, zeros);
    if (reduces) stage.term = Substitute(stage.term, zeros);
    stage = RewriteReads(std::move(stage), [&](const Expr& read) {
      const Shape shape = ShapeOfSample(operands[SourceOf(read)]);
      return WithArgs(
          read, Concatenate({Choices(read.args(), shape), Sublist(read.args(), shape.size())}));
    });
    outline.formulas = Choices(Substitute(stage.at, zeros), ShapeOfSample(output));
    outline.formulas.push_back(stage.value);
    if (reduces) {
      outline.variables.push_back(stage.total);
      outline.formulas.push_back(stage.term);
    }
    return outline;
  }

 private:
  const Graph& graph_;
  SampleAxes axes_;
  int64_t samples_;
  std::unordered_map<ValueRef, const Node*> makers_;
};

class Comparison {
 public:
  Comparison(Side single, Side whole) : single_(std::move(single)), whole_(std::move(whole)) {}

  std::optional<std::string> Run(const Port& single, const Port& whole) {
    std::vector<Pair> pending = {{single.value, whole.value, "output " + Quoted(whole.name)}};
    while (!pending.empty()) {
      const ValueRef a = single_.BeforeReshapes(pending.back().single);
      const ValueRef b = whole_.BeforeReshapes(pending.back().whole);
      const std::string reader = std::move(pending.back().reader);
      pending.pop_back();
      if (!seen_.emplace(a, b).second) continue;
      const Node* one = single_.MakerOf(a);
      const Node* all = whole_.MakerOf(b);
      if (one == nullptr || all == nullptr) {
        if (!SameSource(a, b)) return reader;
        continue;
      }
      if (!SameWork(*one, *all) || OutputIndex(*one, a) != OutputIndex(*all, b)) return all->origin;
      for (size_t index = 0; index < all->inputs.size(); ++index)
        pending.push_back({one->inputs[index], all->inputs[index], all->origin});
    }
    return std::nullopt;
  }

 private:
  struct Pair {
    ValueRef single;
    ValueRef whole;
    std::string reader;
  };

  static ptrdiff_t OutputIndex(const Node& node, const ValueRef& output) {
    return std::ranges::find(node.outputs, output) - node.outputs.begin();
  }

  bool SameSource(const ValueRef& a, const ValueRef& b) const {
    if (a && b && a->constant && b->constant)
      return a->dtype == b->dtype && a->constant->bytes() == b->constant->bytes();
    return single_.InputIndexOf(a) && single_.InputIndexOf(a) == whole_.InputIndexOf(b);
  }

  // Control flow is not compared, so it counts as different.
  bool SameWork(const Node& one, const Node& all) const {
    if (one.inputs.size() != all.inputs.size() || one.outputs.size() != all.outputs.size())
      return false;
    if (one.Is<kind::Routine>() && all.Is<kind::Routine>()) return SameRoutine(one, all);
    return one.Is<kind::Compute>() &&
           std::ranges::equal(one.stages(), all.stages(), [&](const Stage& a, const Stage& b) {
             return a.operand == b.operand && a.reducer == b.reducer &&
                    SameOutline(single_.OutlineOf(one, a), whole_.OutlineOf(all, b));
           });
  }

  static bool SameOutline(const Outline& a, const Outline& b) {
    const auto type_of = [](const Expr& variable) { return variable.type(); };
    return AllSame(a.spatial_extents, b.spatial_extents) &&
           AllSame(a.reduced_extents, b.reduced_extents) &&
           std::ranges::equal(a.variables, b.variables, {}, type_of, type_of) &&
           AllSame(a.formulas, Substitute(b.formulas, Bind(b.variables, a.variables)));
  }

  // A routine's first size counts its rows, and so follows from the shapes.
  bool SameRoutine(const Node& one, const Node& all) const {
    return one.As<kind::Routine>().routine == all.As<kind::Routine>().routine &&
           one.operations[0].attributes == all.operations[0].attributes &&
           AllSame(Sublist(one.sizes, 1), Sublist(all.sizes, 1)) &&
           std::ranges::equal(OperandsOf(one), OperandsOf(all),
                              [&](const ValueRef& a, const ValueRef& b) {
                                return AllSame(a->shape, whole_.ShapeOfSample(b));
                              });
  }

  Side single_;
  Side whole_;
  std::set<std::pair<ValueRef, ValueRef>> seen_;
};

}  // namespace

std::optional<std::string> FindDifference(const Graph& single, const Graph& whole,
                                          const SampleAxes& axes, int64_t samples) {
  Comparison comparison(Side(single, {}, 1), Side(whole, axes, samples));
  for (size_t index = 0; index < whole.outputs.size(); ++index) {
    if (auto origin = comparison.Run(single.outputs[index], whole.outputs[index])) return origin;
  }
  return std::nullopt;
}

}  // namespace tunesmith
