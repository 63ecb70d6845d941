#include "compiler/passes/joining.h"

#include <algorithm>
#include <functional>

#include "compiler/expr/size.h"
#include "compiler/forms/parts.h"
#include "compiler/graph/extract.h"
#include "support/arithmetic.h"

namespace tunesmith {
namespace {

// The axis of a dense tensor that `stride` moves along, and by how many elements.
std::optional<std::pair<size_t, int64_t>> AxisWalkedBy(const Expr& stride, const Value& dense) {
  for (size_t axis = 0; axis < dense.shape.size(); ++axis) {
    if (IsInteger(dense.strides[axis], 0)) continue;
    const std::optional<Expr> quotient = ExactQuotient(stride, dense.strides[axis]);
    const int64_t step = quotient ? AsInteger(*quotient).value_or(0) : 0;
    if (step > 0 && step < AsInteger(dense.shape[axis]).value_or(2)) return std::pair(axis, step);
  }
  return std::nullopt;
}

// The indices, in its dense owner, of a view's first element.
std::optional<Dims> CornerOf(const Value& view) {
  const Value& owner = *view.owner;
  Dims corner(owner.shape.size());
  if (IsInteger(view.offset, 0)) return corner;
  const std::optional<Dims> units = AsDims(owner.strides);
  const std::optional<int64_t> offset = AsInteger(view.offset);
  if (!units || !offset) return std::nullopt;
  for (size_t axis = 0; axis < corner.size(); ++axis) {
    const std::optional<int64_t> size = AsInteger(owner.shape[axis]);
    if (!size && *offset >= (*units)[axis]) return std::nullopt;
    corner[axis] = size > 1 ? *offset / (*units)[axis] % *size : 0;
  }
  return corner;
}

// The same of its element at `at`. For a [6, 5] view of a [2, 3, 5] owner, they are
// [i / 3, i % 3, j]. An open axis has to be walked whole.
std::optional<Exprs> IndicesInOwner(const Value& view, const Exprs& at) {
  const std::optional<Dims> corner = CornerOf(view);
  if (!corner) return std::nullopt;
  Exprs indices = ToShape(*corner);
  Exprs last = indices;
  for (size_t own = 0; own < at.size(); ++own) {
    Expr index = at[own];
    // An axis of the view may cover several of the owner's.
    for (Expr stride = view.strides[own], extent = view.shape[own];
         RangeOf(extent).max > 1 && !IsInteger(stride, 0);) {
      const auto walked = AxisWalkedBy(stride, *view.owner);
      if (!walked) return std::nullopt;
      const auto [axis, step] = *walked;
      const Expr& size = view.owner->shape[axis];
      const Expr covered = AsInteger(size) ? std::min(AsInteger(extent).value_or(INT64_MAX),
                                                      CeilDiv(*AsInteger(size), step))
                                           : size;
      const std::optional<Expr> rest = ExactQuotient(extent, covered);
      last[axis] = last[axis] + (covered - 1) * step;
      if (!rest || !IsInteger(Canonical(Less(last[axis], size)), 1) ||
          (!AsInteger(size) && !IsInteger(*rest, 1)))
        return std::nullopt;
      indices[axis] = indices[axis] + (IsInteger(*rest, 1) ? index : index % covered) * step;
      index = index / covered;
      stride = stride * covered;
      extent = *rest;
    }
  }
  return indices;
}

// A product or a window needs indices that move evenly, and padding where the view ends.
bool NeedsCopyOf(const Node& node, int operand, const Value& view) {
  const Axes axes = AxesOver(view.shape, "i");
  const auto is_uneven = [](const Expr& index) {
    return !FindAll(index, Op::kDiv).empty() || !FindAll(index, Op::kRem).empty();
  };
  const bool uneven = std::ranges::any_of(*IndicesInOwner(view, VariablesOf(axes)), is_uneven);
  return std::ranges::any_of(node.stages(), [&](const Stage& stage) {
    return (uneven && IsProduct(stage)) ||
           std::ranges::any_of(ReadsOf(stage), [&](const Expr& read) {
             return read->padded && SourceOf(read) == operand;
           });
  });
}

OpAttributes PlacementOf(const Value& value) {
  return {{"gives", value.shape}, {"layout", CanonicalStrides(value)}};
}

// Numbers the operands as: the last result, the inputs that come from outside, the other results,
// and the nodes' own temporaries. Each node's `numbers` say where its operands went.
class Joiner {
 public:
  explicit Joiner(const std::vector<Node>& nodes) : nodes_(nodes) {
    joined_.origin = nodes[0].origin;
    joined_.outputs = nodes.back().outputs;
    for (const Node& node : nodes) {
      for (const ValueRef& input : node.inputs) {
        if (MakerOf(input) == nodes.size()) joined_.inputs.push_back(input);
      }
    }
    for (size_t index = 0; index + 1 < nodes.size(); ++index) AddTemporary(nodes[index].output());
  }

  Node Run() && {
    for (const Node& node : nodes_) Add(node);
    return std::move(joined_);
  }

 private:
  void Add(const Node& node) {
    std::vector<int> numbers = {&node == &nodes_.back() ? 0 : NumberOf(node.output())};
    std::vector<Stage> stages = node.compute().stages;
    for (const ValueRef& input : node.inputs) {
      const bool is_inner = MakerOf(input) < nodes_.size();
      numbers.push_back(is_inner ? NumberOf(input) : 1 + inputs_taken_++);
      if (is_inner && input->owner) ReadThrough(input, node, stages, numbers);
    }
    for (const ValueRef& temporary : node.compute().temporaries)
      numbers.push_back(AddTemporary(temporary));
    for (const Stage& stage : stages)
      joined_.compute().stages.push_back(Renumbered(stage, numbers));
    AddOperations(node, numbers);
  }

  // `view` is the operand that the last of `numbers` stands for.
  void ReadThrough(const ValueRef& view, const Node& node, std::vector<Stage>& stages,
                   std::vector<int>& numbers) {
    const auto element = [&](int operand, const Exprs& at) {
      return Read(operand, view->dtype, IndicesInOwner(*view, at).value());
    };
    if (NeedsCopyOf(node, static_cast<int>(numbers.size()) - 1, *view)) {
      Stage copy = Map(view->shape, std::bind_front(element, numbers.back()));
      const ValueRef dense = NewValue(view->dtype, view->shape);
      dense->strides = DenseStrides(view->shape, OrderOf(view->strides));
      numbers.back() = copy.operand = AddTemporary(dense);
      joined_.compute().stages.push_back(std::move(copy));
      return;
    }
    for (Stage& stage : stages) {
      stage = RewriteReads(std::move(stage), [&](const Expr& read) {
        return SourceOf(read) + 1 == numbers.size() ? element(SourceOf(read), IndicesOf(read))
                                                    : read;
      });
    }
  }

  void AddOperations(const Node& node, const std::vector<int>& numbers) {
    std::vector<int> places;
    for (Operation operation : node.operations) {
      for (Operation::Argument& argument : operation.arguments) {
        const int index = argument.index;
        argument = argument.is_result ? Operation::Argument{true, places[index]}
                                      : ArgumentFor(node.inputs[index], numbers[1 + index]);
      }
      places.push_back(AddOperation(std::move(operation)));
    }
    // A key has only the last result's type, and some operations leave it to tell them apart.
    if (&node != &nodes_.back()) {
      OpAttributes& attributes = joined_.operations.back().attributes;
      attributes = attributes + PlacementOf(*node.output());
    }
    results_.push_back(places.back());
  }

  Operation::Argument ArgumentFor(const ValueRef& input, int operand) {
    const size_t maker = MakerOf(input);
    if (maker == nodes_.size()) return {false, operand - 1};
    if (!input->owner) return {true, results_[maker]};
    // TakeSamples needs the formulas that the attributes hold as text.
    for (const Exprs& sizes : {input->shape, CanonicalStrides(*input)})
      std::ranges::remove_copy_if(sizes, std::back_inserter(joined_.sizes),
                                  [](const Expr& size) { return AsInteger(size).has_value(); });
    const OpAttributes where = PlacementOf(*input) + OpAttributes{{"offset", input->offset}};
    return {true, AddOperation({"view", where, {{true, results_[maker]}}})};
  }

  int AddOperation(Operation operation) {
    joined_.operations.push_back(std::move(operation));
    return static_cast<int>(joined_.operations.size()) - 1;
  }

  int AddTemporary(const ValueRef& value) {
    joined_.compute().temporaries.push_back(value);
    return static_cast<int>(joined_.inputs.size() + joined_.compute().temporaries.size());
  }

  // Past the last node, if none is.
  size_t MakerOf(const ValueRef& value) const {
    const auto maker =
        std::ranges::find(nodes_.begin(), nodes_.end() - 1, OwnerOf(value), &Node::output);
    return maker == nodes_.end() - 1 ? nodes_.size() : maker - nodes_.begin();
  }

  int NumberOf(const ValueRef& result) const {
    return static_cast<int>(1 + joined_.inputs.size() + MakerOf(result));
  }

  const std::vector<Node>& nodes_;
  Node joined_;
  int inputs_taken_ = 0;
  std::vector<int> results_;  // For each node so far, its last operation.
};

}  // namespace

bool CanReadWithin(const Value& view) {
  return !view.owner || IndicesInOwner(view, VariablesOf(AxesOver(view.shape, "i"))).has_value();
}

Node Joined(const std::vector<Node>& nodes) { return Joiner(nodes).Run(); }

}  // namespace tunesmith
