// Decision trees as tables. All items go down all trees together, one level in each turn of a loop.

#include "compiler/ops/ml/forest.h"

#include <algorithm>
#include <array>

#include "compiler/graph/refusals.h"
#include "compiler/ops/control.h"
#include "compiler/ops/ml/lists.h"
#include "compiler/ops/shared.h"
#include "support/text.h"

namespace tunesmith::ml {
namespace {

// A feature is less than a threshold, equal to it, greater, or NaN.
constexpr int64_t kOutcomes = 4;

struct Mode {
  std::string_view name;
  std::array<bool, kOutcomes> holds;
};
constexpr Mode kModes[] = {
    {"BRANCH_LEQ", {true, true, false, false}}, {"BRANCH_LT", {true, false, false, false}},
    {"BRANCH_GTE", {false, true, true, false}}, {"BRANCH_GT", {false, false, true, false}},
    {"BRANCH_EQ", {false, true, false, false}}, {"BRANCH_NEQ", {true, false, true, true}},
};

template <typename List>
List OfLength(List list, size_t length, const std::string& name) {
  if (list.size() != length) Refuse("{} has {} items, expected {}", name, list.size(), length);
  return list;
}

class Forest {
 public:
  Forest(Call& call, int64_t features) : call_(call), trees_(call.Required<Dims>("nodes_treeids")) {
    Reals(call, "nodes_hitrates");  // Only a hint.
    const Dims ids = Column("nodes_nodeids");
    for (size_t node = 0; node < ids.size(); ++node) {
      if (!places_.emplace(std::pair(trees_[node], ids[node]), node).second)
        Refuse("tree {} has node {} twice", trees_[node], ids[node]);
    }
    features_ = Column("nodes_featureids");
    thresholds_ = OfLength(Reals(call, "nodes_values"), ids.size(), "nodes_values");
    Link(features);
    FindRoots();
  }

  int64_t trees() const { return std::ssize(roots_); }

  // As [items, trees].
  ValueRef Leaves(const ValueRef& x) const {
    GraphBuilder& graph = call_.graph;
    const Expr nodes = trees_.size();
    const Values tables = {VectorOf(DType::kI64, features_), VectorOf(x->dtype, thresholds_),
                           ops::Reshape(graph, VectorOf(DType::kI64, next_), {nodes, kOutcomes})};
    const ValueRef roots =
        ops::Expand(graph, VectorOf(DType::kI64, roots_), {x->shape[0], trees()});
    const auto descend = [&](GraphBuilder& body, const Expr&, const Values& reached) {
      return ops::Iteration{
          {ops::Invoke(body, "descend", {reached[0], x, tables[0], tables[1], tables[2]})}};
    };
    return ops::Loop(graph, Depth(), Bool(true), {roots}, descend)[0];
  }

  // As [nodes, columns].
  ValueRef Weights(const std::string& stem, int64_t columns, DType dtype) const {
    const std::vector<double> weights = Reals(call_, stem + "weights");
    const auto list = [&](const std::string& name) {
      return OfLength(call_.Required<Dims>(stem + name), weights.size(), stem + name);
    };
    const Dims trees = list("treeids");
    const Dims nodes = list("nodeids");
    const Dims targets = list("ids");
    const Dims dims = {std::ssize(trees_), columns};
    call_.graph.NoteWeights(std::ssize(weights) * SizeOf(dtype));
    call_.graph.NoteFolding(CheckedElementCount(dims) * SizeOf(DType::kF64));
    std::vector<double> table(CheckedElementCount(dims));
    for (size_t index = 0; index < weights.size(); ++index) {
      if (targets[index] < 0 || targets[index] >= columns)
        Refuse("{}ids holds {}, and there are {}", stem, targets[index], columns);
      table[Find(trees[index], nodes[index]) * columns + targets[index]] += weights[index];
    }
    return NewConstant(Tensor::Of(dtype, dims, table));
  }

 private:
  Dims Column(const std::string& name) const {
    return OfLength(call_.Required<Dims>(name), trees_.size(), name);
  }

  int64_t Find(int64_t tree, int64_t id) const {
    const auto found = places_.find({tree, id});
    if (found == places_.end()) Refuse("tree {} has no node {}", tree, id);
    return found->second;
  }

  // A leaf leads to itself, so trees may differ in depth.
  void Link(int64_t features) {
    const auto modes = OfLength(call_.Required<std::vector<std::string>>("nodes_modes"),
                                trees_.size(), "nodes_modes");
    const Dims yes = Column("nodes_truenodeids");
    const Dims no = Column("nodes_falsenodeids");
    Dims takes_nan = call_.Find<Dims>("nodes_missing_value_tracks_true").value_or(Dims());
    takes_nan.resize(trees_.size());
    for (int64_t node = 0; node < std::ssize(trees_); ++node) {
      if (modes[node] == "LEAF") {
        features_[node] = 0;
        next_.insert(next_.end(), kOutcomes, node);
        continue;
      }
      const Mode* mode = std::ranges::find(kModes, modes[node], &Mode::name);
      if (mode == std::end(kModes))
        RefuseUnsupported("the mode {} is not supported", Quoted(modes[node]));
      if (features_[node] < 0 || features_[node] >= features)
        Refuse("a tree asks for feature {}, and the input has {}", features_[node], features);
      std::array<bool, kOutcomes> holds = mode->holds;
      holds.back() |= takes_nan[node] != 0;
      for (const bool taken : holds)
        next_.push_back(Find(trees_[node], taken ? yes[node] : no[node]));
    }
  }

  // A tree's root is listed before its other nodes.
  void FindRoots() {
    std::set<int64_t> seen;
    for (int64_t node = 0; node < std::ssize(trees_); ++node) {
      if (seen.insert(trees_[node]).second) roots_.push_back(node);
    }
    if (roots_.empty()) Refuse("it has no trees");
  }

  int64_t Depth() const {
    std::set<int64_t> level(roots_.begin(), roots_.end());
    for (int64_t depth = 0; depth < std::ssize(trees_); ++depth) {
      std::set<int64_t> below;
      for (const int64_t node : level) {
        for (int64_t outcome = 0; outcome < kOutcomes; ++outcome) {
          if (const int64_t child = next_[node * kOutcomes + outcome]; child != node)
            below.insert(child);
        }
      }
      if (below.empty()) return depth;
      level = std::move(below);
    }
    Refuse("a tree leads back to one of its own nodes");
  }

  Call& call_;
  std::map<std::pair<int64_t, int64_t>, int64_t> places_;  // Of each tree's nodes in the lists.
  Dims roots_;
  // For each node:
  Dims trees_;
  Dims features_;
  std::vector<double> thresholds_;
  Dims next_;  // After each outcome.
};

// Takes the nodes that have been reached, the items, and each node's feature, threshold and
// children.
ValueRef DefineDescend(Invocation& op) {
  const Expr features = op.Input(1, 2)->shape[1];
  const Expr nodes = op.Input(2, 1)->shape[0];
  if (!Same(op.Input(3)->shape, {nodes}) || !Same(op.Input(4)->shape, {nodes, kOutcomes}))
    Refuse("its tables differ in length");
  Definition step = op.Define(5);
  return step.Finish(Map(op.Input(0, 2)->shape, [&](const Exprs& at) {
    const Expr node = InRange(step.input(0)(at), nodes);
    const Expr value = step.input(1)({at[0], InRange(step.input(2)({node}), features)});
    const Expr threshold = step.input(3)({node});
    const Expr outcome =
        Select(Less(value, threshold), 0,
               Select(Equal(value, threshold), 1, Select(Less(threshold, value), 2, 3)));
    return step.input(4)({node, outcome});
  }));
}

ValueRef DefineSumLeaves(Invocation& op) {
  const Shape& weights = op.Input(0, 2)->shape;
  const Shape& leaves = op.Input(1, 2)->shape;
  Definition node = op.Define(2);
  const auto weight = [&](const Exprs& at, const Exprs& tree) {
    return node.input(0)({InRange(node.input(1)({at[0], tree[0]}), weights[0]), at[1]});
  };
  return node.Finish(Reduce({leaves[0], weights[1]}, Reducer::kSum, {leaves[1]}, weight));
}

constexpr Primitive kPrimitives[] = {
    {"descend", DefineDescend},
    {"sum_leaves", DefineSumLeaves},
};

}  // namespace

Votes WalkForest(Call& call, const ValueRef& x, const std::string& stem, int64_t columns) {
  const Forest forest(call, Fixed(x->shape[1]));
  if (IsInteger(x->shape[1], 0)) Refuse("its input has no features");
  const ValueRef weights = forest.Weights(stem, columns, x->dtype);
  return {ops::Invoke(call.graph, "sum_leaves", {weights, forest.Leaves(x)}), forest.trees()};
}

}  // namespace tunesmith::ml

std::span<const tunesmith::Primitive> tunesmith::ForestPrimitives() { return ml::kPrimitives; }
