#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/graph/graph.h"

namespace tunesmith {

// A size, or a list of them, in a message.
struct Shown {
  Shown(const Expr& size) : sizes{size} {}
  Shown(int64_t size) : sizes{size} {}
  Shown(Exprs list) : sizes(std::move(list)), is_list(true) {}

  Exprs sizes;
  bool is_list = false;
};

// Appends nodes to a graph, folds those whose inputs are all constant, and has the plan find and
// check the sizes that depend on the data.
class GraphBuilder {
 public:
  // The names of new size variables start with `prefix`, which no other builder of the same model
  // may use.
  GraphBuilder(std::vector<Node>& nodes, std::string first_origin, std::string prefix = "n");
  // For a body within the graph of `outer`, whose values and sizes it may use.
  GraphBuilder(std::vector<Node>& nodes, GraphBuilder& outer);

  std::string origin;  // Names the model's node that new ones stand for.
  bool folds = true;   // Otherwise every node joins the graph as it is.

  // Returns the node's one output, or the constant that it comes to.
  ValueRef Add(Node node);
  // Adds a node as it is.
  void Append(Node node);

  // Counts bytes that folding allocates, and refuses those past a limit. The limit grows with the
  // weights that have been read, and applies once there has been word of any.
  void NoteFolding(int64_t bytes);
  void NoteWeights(int64_t bytes);

  // A variable for a size that some node is about to find.
  Expr NewSize(const Expr& most = kMaxElements);
  Expr NewInteger();

  // An element of an integer or bool tensor, as a size.
  Expr Element(const ValueRef& tensor, int64_t position);

  // `size` in a form that is fit for a shape. It must be neither negative nor past the limit.
  Expr Dimension(const Expr& size);

  // Refuses the model if `condition` is false, or has its run fail if that shows only then. Each {}
  // in the message stands for one of `shown`.
  void Require(const Expr& condition, std::string_view message,
               const std::vector<Shown>& shown = {});

  // The tensors that no node makes, of which these tensors and sizes are computed. Nothing if a
  // size comes from elsewhere, as the index of a loop does.
  std::optional<Values> SourcesOf(const Values& tensors, const Exprs& sizes) const;

 private:
  struct Shared {
    std::string prefix;
    int64_t sizes = 0;
    int64_t folded_bytes = 0;
    std::optional<int64_t> weight_bytes;
  };

  // What this graph or one around it has on record under `text`. Otherwise what `make` returns.
  Expr Once(const std::string& text, const std::function<Expr()>& make);
  Expr Named(const Expr& dimension);

  std::vector<Node>& nodes_;
  const GraphBuilder* outer_ = nullptr;
  std::shared_ptr<Shared> shared_;
  std::map<std::string, Expr> made_;
};

}  // namespace tunesmith
