#pragma once

#include <string>
#include <vector>

#include "compiler/graph/builder.h"

namespace tunesmith {

// An operand as a stage sees it. A 16-bit float reads as a float32.
struct Access {
  Access(int number, const Value& value);

  int operand;
  DType stored;
  DType dtype;
  Shape shape;

  Expr operator()(const Exprs& indices) const {
    return Cast(dtype, Read(operand, stored, indices));
  }
  Expr Padded(const Exprs& indices, const Expr& fill) const {
    return Cast(dtype, Read(operand, stored, indices, fill));
  }
  // The element that NumPy's broadcasting pairs with `at`.
  Expr Broadcast(const Exprs& at) const { return (*this)(BroadcastIndices(shape, at)); }
};

// One node under construction.
class Definition {
 public:
  Definition(GraphBuilder& graph, std::string name, OpAttributes attributes, const Values& inputs);

  Access input(int index) const { return {index + 1, *node_.inputs[index]}; }
  kind::Compute& compute() { return node_.compute(); }

  // Has the node join the graph even if all its inputs are constant.
  void LeaveUnfolded() { folds_ = false; }

  // Adds a stage whose result later stages can read.
  Access Temporary(Stage stage);

  // Adds the stage that writes the output, whose shape is that of its spatial axes.
  ValueRef Finish(Stage stage);
  // The same for stages that index the output in their own way.
  ValueRef Finish(DType dtype, const Shape& shape, std::vector<Stage> stages);

 private:
  GraphBuilder& graph_;
  Node node_;
  bool folds_ = true;
};

}  // namespace tunesmith
