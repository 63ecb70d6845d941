#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/expr/size.h"
#include "compiler/ops/basic.h"
#include "compiler/ops/shape_rules.h"
#include "compiler/passes/editing.h"
#include "compiler/passes/passes.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// An image with fewer channels is read as it lies: they would not fill a vector anyway.
constexpr int64_t kChannelsWorthACopy = 8;

// A run of a reshape's input axes and the run of output axes that holds the same elements.
struct Run {
  std::vector<int> from;
  std::vector<int> to;
};

// Leaves out axes of one element.
std::vector<Run> MatchRuns(const Shape& from, const Shape& to) {
  std::vector<Run> runs;
  int i = 0;
  int j = 0;
  for (Expr covered = 1, filled = 1; i < from.size() || j < to.size();) {
    const bool take_input =
        i < from.size() && (Nominal(covered) <= Nominal(filled) || j == to.size());
    const int axis = take_input ? i++ : j++;
    const Expr& size = take_input ? from[axis] : to[axis];
    if (IsInteger(size, 1)) continue;
    if (SameSize(covered, filled)) {
      runs.emplace_back();
      covered = filled = 1;
    }
    (take_input ? runs.back().from : runs.back().to).push_back(axis);
    Expr& count = take_input ? covered : filled;
    count = count * size;
  }
  return runs;
}

// The strides that show `x` in another shape without moving it, if there are any.
std::optional<Exprs> ReshapedStrides(const Value& x, const Shape& shape) {
  if (IsRowMajor(x)) return RowMajorStrides(shape);
  Exprs strides(shape.size(), 0);
  for (const Run& run : MatchRuns(x.shape, shape)) {
    for (size_t k = 1; k < run.from.size(); ++k) {
      const int inner = run.from[k];
      if (!SameSize(x.strides[run.from[k - 1]], x.strides[inner] * x.shape[inner]))
        return std::nullopt;
    }
    Expr stride = run.from.empty() ? 0 : x.strides[run.from.back()];
    for (auto axis = run.to.rbegin(); axis != run.to.rend(); ++axis) {
      strides[*axis] = std::exchange(stride, stride * shape[*axis]);
    }
  }
  return strides;
}

// The order for a copy of `x` that can be reshaped, and keeps innermost what is innermost now. So
// a channel shuffle stays channels-last.
AxisOrder OrderForReshape(const Value& x, const Shape& shape) {
  Exprs run_strides(x.shape.size(), INT64_MAX);
  for (const Run& run : MatchRuns(x.shape, shape)) {
    int64_t least = INT64_MAX;
    for (const int axis : run.from) {
      // An axis that only repeats, as grouped heads do, lies nowhere.
      if (!IsInteger(x.strides[axis], 0)) least = std::min(least, Nominal(x.strides[axis]));
    }
    for (const int axis : run.from) run_strides[axis] = least;
  }
  return OrderOf(run_strides);
}

bool IsBroadcast(const Value& x) {
  for (size_t axis = 0; axis < x.shape.size(); ++axis) {
    if (IsInteger(x.strides[axis], 0) && !IsInteger(x.shape[axis], 1)) return true;
  }
  return false;
}

// That of a tensor that a kernel walks, and nothing for weights or a broadcast.
std::optional<AxisOrder> OrderToFollow(const Value& x) {
  if (x.constant || IsBroadcast(x)) return std::nullopt;
  return IsRowMajor(x) ? RowMajorOrder(x.shape.size()) : OrderOf(x.strides);
}

AxisOrder OutputOrder(const Node& node) {
  const Shape& shape = node.output()->shape;
  if (node.compute().layout == Layout::kChannelsLast)
    return ChannelsLastOrder(shape.size(), node.compute().channel_axis);
  if (node.compute().layout == Layout::kLikeInput) {
    for (const ValueRef& input : node.inputs) {
      const bool alike = node.Is(kind::Compute::Form::kElementwise)
                             ? Same(input->shape, shape)
                             : input->shape.size() == shape.size();
      if (const auto order = alike ? OrderToFollow(*input) : std::nullopt) return *order;
    }
  }
  return RowMajorOrder(shape.size());
}

class LayoutChooser {
 public:
  void Run(Graph& graph) {
    for (Node& node : graph.nodes) Place(std::move(node));
    std::unordered_set<const Value*> inputs;
    for (const Port& input : graph.inputs) inputs.insert(input.value.get());
    for (Port& output : graph.outputs) {
      // Outputs are dense, and in memory that the session owns.
      const ValueRef& owner = OwnerOf(output.value);
      if (!IsRowMajor(*output.value) || owner->constant || inputs.contains(owner.get())) {
        output.value = Copy(output.value, RowMajorOrder(RankOf(output.value)),
                            "output " + Quoted(output.name));
      }
    }
    graph.nodes = std::move(nodes_);
  }

 private:
  void Place(Node node) {
    if (node.Is<kind::Reshape>()) return PlaceReshape(node);
    if (node.Is(kind::Compute::Form::kView) && PlaceView(node)) return;
    if (!node.Is<kind::Compute>()) {
      for (size_t index = 0; index < node.inputs.size(); ++index) {
        ValueRef& input = node.inputs[index];
        // A branch takes a cache as it lies.
        if (node.Is<kind::If>() && !IsRowMajor(*node.bodies()[0].inputs[index].value)) continue;
        if (!IsRowMajor(*input)) input = Copy(input, RowMajorOrder(RankOf(input)), node.origin);
      }
    } else if (node.compute().layout != Layout::kGiven) {
      if (node.compute().layout == Layout::kChannelsLast) MoveChannelsLast(node);
      node.output()->strides = DenseStrides(node.output()->shape, OutputOrder(node));
    }
    nodes_.push_back(std::move(node));
  }

  void MoveChannelsLast(Node& node) {
    ValueRef& x = node.inputs[0];
    const int axis = node.compute().channel_axis - (RankOf(node.output()) - RankOf(x));
    if (!x->constant && !IsInteger(x->strides[axis], 1) &&
        AsInteger(x->shape[axis]) >= kChannelsWorthACopy) {
      x = Copy(x, ChannelsLastOrder(RankOf(x), axis), node.origin);
    }
  }

  static void Alias(Value& view, const ValueRef& x, const Expr& offset, Exprs strides) {
    view.owner = OwnerOf(x);
    view.offset = x->offset + offset;
    view.strides = std::move(strides);
  }

  // Fails for a view that runs backwards.
  static bool PlaceView(const Node& node) {
    const Stage& stage = node.stages()[0];
    const Expr offset = OffsetOf(IndicesOf(stage.value), node.inputs[0]->strides);
    const Exprs variables = VariablesOf(stage.spatial);
    Exprs strides;
    for (const Expr& variable : variables) {
      for (const Expr& index : IndicesOf(stage.value)) {
        if (RangeOf(StrideOf(index, variable).value()).min < 0) return false;
      }
      strides.push_back(StrideOf(offset, variable).value());
    }
    Alias(*node.output(), node.inputs[0],
          Substitute(offset, Bind(variables, Exprs(variables.size(), 0))), strides);
    return true;
  }

  void PlaceReshape(const Node& node) {
    ValueRef x = node.inputs[0];
    const Shape& shape = node.output()->shape;
    if (!ReshapedStrides(*x, shape)) x = Copy(x, OrderForReshape(*x, shape), node.origin);
    Alias(*node.output(), x, 0, ReshapedStrides(*x, shape).value());
  }

  // Readers that want the same layout share one copy.
  ValueRef Copy(const ValueRef& x, const AxisOrder& order, const std::string& origin) {
    const Exprs strides = DenseStrides(x->shape, order);
    for (const ValueRef& copy : copies_[x]) {
      if (SameLayout(x->shape, copy->strides, strides)) return copy;
    }
    const ValueRef& copy = copies_[x].emplace_back(NewValue(x->dtype, x->shape));
    copy->strides = strides;
    nodes_.push_back(CopyNode("copy", x, copy, origin));
    return copy;
  }

  std::vector<Node> nodes_;
  std::unordered_map<ValueRef, Values> copies_;
};

}  // namespace

void ChooseLayouts(Graph& graph) { LayoutChooser().Run(graph); }

void LayOutTemporaries(Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (!node.Is<kind::Compute>()) continue;
    for (const ValueRef& temporary : node.compute().temporaries) {
      const std::optional<AxisOrder> order = OrderToFollow(*node.inputs[0]);
      if (order && order->size() == RankOf(temporary))
        temporary->strides = DenseStrides(temporary->shape, *order);
    }
  }
}

}  // namespace tunesmith
