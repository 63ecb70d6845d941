#include "compiler/graph/graph.h"

#include <unordered_set>

#include "compiler/expr/size.h"

namespace tunesmith {

namespace {

// In the order of their first mention.
class FreeVariables {
 public:
  void Add(const Node& node) {
    Bind(node.found);
    if (node.Is<kind::Compute>()) Bind(VariablesOf(node.compute().steps));
    Add(node.sizes);
    for (const ValueRef& value : OperandsOf(node)) {
      Add(value->shape);
      for (size_t axis = 0; axis < value->shape.size(); ++axis) {
        if (!IsInteger(value->shape[axis], 1)) Add(Exprs{value->strides[axis]});
      }
    }
    for (const Stage& stage : node.stages()) {
      const Axes axes = stage.spatial + stage.reduced;
      Bind(VariablesOf(axes));
      Bind({stage.total});
      Add(ExtentsOf(axes));
      Add(stage.at);
      Add({stage.term, stage.value});
    }
    for (const Graph& body : node.bodies()) {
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

Literal ToLiteral(const Expr& size) { return ToLiteral(ToString(size)); }

std::span<const Stage> Node::stages() const {
  return Is<kind::Compute>() ? compute().stages : std::span<const Stage>();
}

std::span<const Graph> Node::bodies() const {
  if (Is<kind::If>()) return As<kind::If>().bodies;
  return Is<kind::Loop>() ? As<kind::Loop>().bodies : std::span<const Graph>();
}

std::span<Graph> Node::bodies() {
  if (Is<kind::If>()) return std::get<kind::If>(kind).bodies;
  return Is<kind::Loop>() ? std::get<kind::Loop>(kind).bodies : std::span<Graph>();
}

Values OperandsOf(const Node& node) {
  Values operands = node.outputs;
  operands.insert(operands.end(), node.inputs.begin(), node.inputs.end());
  if (!node.Is<kind::Compute>()) return operands;
  const Values& temporaries = node.compute().temporaries;
  operands.insert(operands.end(), temporaries.begin(), temporaries.end());
  return operands;
}

Exprs SizesUsedBy(const Node& node) {
  FreeVariables variables;
  variables.Add(node);
  return variables.found();
}

void ForEachGraph(Graph& graph, const std::function<void(Graph&)>& visit) {
  for (Node& node : graph.nodes) {
    for (Graph& body : node.bodies()) ForEachGraph(body, visit);
  }
  visit(graph);
}

}  // namespace tunesmith
