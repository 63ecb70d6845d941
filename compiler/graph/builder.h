#pragma once

#include <string>
#include <vector>

#include "compiler/graph/graph.h"

namespace tunesmith {

// Appends nodes, and folds those whose inputs are all constant.
class GraphBuilder {
 public:
  // `origin` names the model's node that the new ones stand for.
  GraphBuilder(std::vector<Node>& nodes, std::string origin)
      : nodes_(nodes), origin_(std::move(origin)) {}

  // Returns the node's output, or the constant that it comes to.
  ValueRef Add(Node node);

  // A variable, with a name of its own, for a size that the next node finds at run time.
  Expr NewSize() const;

 private:
  std::vector<Node>& nodes_;
  std::string origin_;
};

// An operand as a stage sees it.
struct Access {
  int operand;
  DType dtype;
  Shape shape;

  Expr operator()(const Exprs& indices) const { return Read(operand, dtype, indices); }
  Expr Padded(const Exprs& indices, const Expr& fill) const {
    return Read(operand, dtype, indices, fill);
  }
  // The element that NumPy's broadcasting pairs with `at`.
  Expr Broadcast(const Exprs& at) const;
};

// One node under construction.
class Definition {
 public:
  Definition(GraphBuilder& graph, std::string name, std::string attributes, Values inputs);

  Access input(int index) const;
  Node& node() { return node_; }

  // Adds a stage whose result later stages can read.
  Access Temporary(Stage stage);

  // Adds the stage that writes the output, whose shape is that of its spatial axes.
  ValueRef Finish(Stage stage);
  // The same for stages that index the output in their own way.
  ValueRef Finish(DType dtype, const Shape& shape, std::vector<Stage> stages);

 private:
  GraphBuilder& graph_;
  Node node_;
};

}  // namespace tunesmith
