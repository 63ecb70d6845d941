#include "compiler/keys/rebuild.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/graph/extract.h"
#include "compiler/graph/refusals.h"
#include "compiler/keys/operation.h"
#include "compiler/keys/soundness.h"
#include "compiler/passes/joining.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/steps.h"
#include "compiler/with_numerics.h"
#include "support/abridge.h"
#include "support/text.h"

namespace tunesmith {
namespace {

Dims FixedSizes(const Literals& sizes) {
  const std::optional<Dims> dims = AsIntegers(sizes);
  if (!dims) Refuse("it has a size that only a run can tell; give the key of one of its samples");
  return *dims;
}

ValueRef Strided(DType dtype, const Dims& dims, const Dims& strides) {
  ValueRef value = NewValue(dtype, ToShape(dims));
  bool fits = strides.size() == dims.size();
  double span = 0;
  for (size_t axis = 0; fits && axis < dims.size(); ++axis) {
    span += static_cast<double>(dims[axis]) * static_cast<double>(strides[axis]);
    fits = strides[axis] >= 0 && strides[axis] <= kMaxElements && span <= kMaxRank * kMaxElements;
  }
  if (!fits)
    Refuse("the strides {} do not fit {}, or span past the limit of 2^40 elements",
           ToString(strides), ToString(dims));
  value->strides = ToShape(strides);
  return value;
}

ValueRef ValueOf(const TensorType& type) {
  const Dims dims = FixedSizes(type.shape);
  if (type.order == TensorType::Order::kStrided)
    return Strided(type.dtype, dims, FixedSizes(type.strides));
  ValueRef value = NewValue(type.dtype, ToShape(dims));
  if (type.order == TensorType::Order::kChannelsLast)
    value->strides = DenseStrides(value->shape, ChannelsLastOrder(dims.size(), 1));
  return value;
}

Dims ListOf(const Operation& operation, std::string_view name) {
  const OpAttribute* attribute = operation.attributes.Find(name);
  if (attribute == nullptr) Refuse("its attribute {} is missing", name);
  return FixedSizes(attribute->items);
}

int64_t SizeOf(const Operation& operation, std::string_view name) {
  const Dims list = ListOf(operation, name);
  if (list.size() != 1 || list[0] < 0 || list[0] > kMaxElements)
    Refuse("its attribute {} must be from 0 to 2^40", name);
  return list[0];
}

// As Joined writes where a link's result lies, or a view of one.
ValueRef PlacementOf(const Operation& operation, DType dtype) {
  return Strided(dtype, ListOf(operation, "gives"), ListOf(operation, "layout"));
}

// A key is links, each of which was a node until they were joined: an operation, and the
// element-wise ones that were fused behind it. The last of each says what it gives.
class Rebuilder {
 public:
  explicit Rebuilder(const WorkloadKey& key) : key_(key) {
    if (key.results.size() != 1) Refuse("it needs one result, behind \" -> \"");
    output_ = ValueOf(key.results[0]);
    for (const TensorType& type : key.inputs) inputs_.push_back(ValueOf(type));
  }

  Node Run() && {
    const std::vector<Operation>& operations = key_.operations;
    if (operations.back().name == "recur")
      steps_ = {Variable("step"), SizeOf(operations.back(), "steps")};
    for (size_t count = operations.size() - (steps_ ? 1 : 0); results_.size() < count;) {
      size_t last = results_.size();
      while (last + 1 < count && !EndsLink(operations[last])) ++last;
      AddLink(last);
    }
    Node node = steps_ ? Rolled(operations.back()) : Chained();
    Place(*node.output(), *output_);
    return node;
  }

 private:
  static void Place(Value& made, const Value& stated) {
    if (!Same(made.shape, stated.shape))
      Refuse("its operations give {}, where it has {}", ToString(made.shape),
             ToString(stated.shape));
    made.strides = stated.strides;
  }

  void AddLink(size_t last) {
    const bool is_final = last + 1 == key_.operations.size();
    const ValueRef stated = is_final ? output_ : PlacementOf(key_.operations[last], {});
    Graph link;
    for (size_t index = results_.size(); index <= last; ++index) {
      const Operation& operation = key_.operations[index];
      Concerning(fmt::format("operation {}, {}", index, operation.name), [&] {
        const Values arguments = ArgumentsOf(operation);
        if (operation.name == "view") return results_.push_back(ViewOf(operation, arguments));
        const Wanted wanted{stated->shape, index == last && IsHalf(stated->dtype)};
        results_.push_back(link.nodes.emplace_back(NodeFor(operation, arguments, wanted)).output());
      });
    }
    link.outputs = {{"", results_.back()}};
    Fuse(link);
    if (link.nodes.size() != 1 || link.nodes[0].output() != results_.back())
      Refuse("no model fuses the operations up to {}, {}", last, key_.operations[last].name);
    MarkConstants(last);
    LayOutTemporaries(link);
    Place(*results_.back(), *stated);
    if (!is_final) ExpectFitToLink(*results_.back());
    links_.push_back(std::move(link.nodes[0]));
  }

  Values ArgumentsOf(const Operation& operation) {
    Values arguments;
    for (const auto [is_result, index] : operation.arguments) {
      arguments.push_back(is_result ? results_[index] : inputs_[index]);
      read_.insert(arguments.back());
    }
    return arguments;
  }

  Node NodeFor(const Operation& operation, const Values& arguments, const Wanted& wanted) const {
    if (!steps_ || (operation.name != "state" && operation.name != "each"))
      return NodeOf(operation, arguments, wanted);
    if (arguments.size() != 1 || operation.arguments[0].is_result)
      Refuse("it takes 1 input of the kernel");
    const ValueRef& x = arguments[0];
    if (operation.name == "state") return steps_->State(x, NewValue(x->dtype, x->shape));
    if (x->shape.empty() || !Same(x->shape[0], steps_->length))
      Refuse("its input needs an item for each step");
    return steps_->Each(x, operation.attributes.Has("backwards"));
  }

  bool IsLinked(const ValueRef& value) const {
    return std::ranges::count(links_, value, &Node::output) > 0;
  }

  ValueRef ViewOf(const Operation& operation, const Values& arguments) const {
    if (arguments.size() != 1 || !IsLinked(arguments[0]))
      Refuse("it takes what 1 earlier link gives");
    ValueRef view = PlacementOf(operation, arguments[0]->dtype);
    view->owner = arguments[0];
    view->offset = SizeOf(operation, "offset");
    if (!CanReadWithin(*view)) Refuse("it does not lie evenly within its input");
    return view;
  }

  // Not before their readers are made, whose definitions would look at the elements. Nothing else
  // does, so they need none.
  void MarkConstants(size_t last) const {
    for (const Operation& operation : std::span(key_.operations).first(last + 1)) {
      for (const auto [is_result, index] : operation.arguments) {
        if (!is_result && key_.inputs[index].constant)
          inputs_[index]->constant = Tensor(inputs_[index]->dtype, {0});
      }
    }
  }

  // An index that a kernel made for itself would have had no check.
  static void ExpectFitToLink(const Value& result) {
    if (result.dtype == DType::kI64 || IsInteger(Product(result.shape), 0) ||
        !SameLayout(result.shape, result.strides,
                    DenseStrides(result.shape, OrderOf(result.strides))))
      Refuse("no model has a link that gives {}", ToString(TypeOf(result)));
  }

  void ExpectAllRead(size_t count) const {
    for (const Node& link : std::span(links_).first(count)) {
      if (!read_.contains(link.output()))
        Refuse("nothing reads what its {} gives", link.operations.back().name);
    }
  }

  Node Chained() const {
    ExpectAllRead(links_.size() - 1);
    return links_.size() == 1 ? links_[0] : Joined(links_);
  }

  Node Rolled(const Operation& recur) {
    const Values results = ArgumentsOf(recur);
    const auto is_state = [](const Node& link) { return link.Is("state"); };
    const auto states = std::ranges::count_if(links_, is_state);
    if (states == 0 || states > std::ssize(results) || IsInteger(steps_->length, 0) ||
        !std::ranges::is_partitioned(links_, is_state) ||
        !std::ranges::all_of(results, std::bind_front(&Rebuilder::IsLinked, this)))
      Refuse("a recurrence starts with its states, and ends with a result for each");
    ExpectAllRead(links_.size());
    return steps_->Rolled(links_, static_cast<int>(states), results);
  }

  const WorkloadKey& key_;
  Values inputs_;
  ValueRef output_;
  std::optional<Steps> steps_;
  Values results_;  // Of each operation so far.
  std::unordered_set<ValueRef> read_;
  std::vector<Node> links_;
};

}  // namespace

bool EndsLink(const Operation& operation) {
  return operation.name != "view" && operation.attributes.Has("gives");
}

Workload Rebuild(const WorkloadKey& key) try {
  Workload workload = WorkloadOf(Rebuilder(key).Run());
  ExpectSound(workload);
  workload = WithNumerics(std::move(workload), key.numerics);
  if (workload.key != ToString(key))
    Refuse("no model gives it. The nearest key is\n  {}", Abridged(workload.key));
  return workload;
} catch (const std::logic_error& broken) {
  // The checks of expressions and of workloads, which a model's operators never fail.
  Refuse("no model gives it: {}", broken.what());
}

}  // namespace tunesmith
