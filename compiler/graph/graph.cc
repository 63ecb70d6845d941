#include "compiler/graph/graph.h"

#include <unordered_set>

#include "compiler/expr/size.h"
#include "compiler/workload/evaluate.h"

namespace tunesmith {

namespace {

// In the order of their first mention.
class FreeVariables {
 public:
  void Add(const Node& node) {
    Bind(node.found);
    Add(node.sizes);
    for (const Values* values : {&node.outputs, &node.inputs, &node.temporaries}) {
      for (const ValueRef& value : *values) {
        Add(value->shape);
        for (size_t axis = 0; axis < value->shape.size(); ++axis) {
          if (!IsInteger(value->shape[axis], 1)) Add(Exprs{value->strides[axis]});
        }
      }
    }
    for (const Stage& stage : node.stages) {
      const Axes axes = stage.spatial + stage.reduced;
      Bind(VariablesOf(axes));
      Bind({stage.total});
      Add(ExtentsOf(axes));
      Add(stage.at);
      Add({stage.term, stage.value});
    }
    for (const Graph& body : node.bodies) {
      for (const Node& inner : body.nodes) Add(inner);
      for (const Port& output : body.outputs) Add(output.value->shape);
      Add(Exprs{body.proceed});
    }
  }

  const Exprs& found() const { return found_; }

 private:
  void Bind(const Exprs& variables) {
    for (const Expr& variable : variables) seen_.insert(variable.get());
  }

  void Add(const Exprs& list) {
    for (const Expr& e : list) {
      if (!e.defined() || e.op() == Op::kConstant) continue;
      for (const Expr& variable : FindAll(e, Op::kVariable)) {
        if (seen_.insert(variable.get()).second) found_.push_back(variable);
      }
    }
  }

  std::unordered_set<const ExprNode*> seen_;
  Exprs found_;
};

}  // namespace

ValueRef NewValue(DType dtype, Shape shape) {
  Dims fixed;
  for (Expr& dim : shape) {
    dim = Canonical(dim);
    fixed.push_back(AsInteger(dim).value_or(1));
  }
  CheckedElementCount(fixed);
  Exprs strides = RowMajorStrides(shape);
  return std::make_shared<Value>(
      Value{.dtype = dtype, .shape = std::move(shape), .strides = std::move(strides)});
}

ValueRef NewConstant(Tensor tensor) {
  ValueRef value = NewValue(tensor.dtype(), ToShape(tensor.dims()));
  value->constant = std::move(tensor);
  return value;
}

bool IsRowMajor(const Value& value) {
  return SameLayout(value.shape, value.strides, RowMajorStrides(value.shape));
}

Expr KnownElement(const Value& value, int64_t position) {
  if (value.constant) return ElementOf(*value.constant, position);
  return value.elements.empty() ? Expr() : value.elements[position];
}

Exprs SizesUsedBy(const Node& node) {
  FreeVariables variables;
  variables.Add(node);
  return variables.found();
}

void ForEachGraph(Graph& graph, const std::function<void(Graph&)>& visit) {
  for (Node& node : graph.nodes) {
    for (Graph& body : node.bodies) ForEachGraph(body, visit);
  }
  visit(graph);
}

}  // namespace tunesmith
