#include <algorithm>
#include <map>
#include <span>

#include "compiler/expr/size.h"
#include "compiler/ops/shape_rules.h"
#include "compiler/passes/gpu_passes.h"
#include "compiler/passes/readers.h"
#include "compiler/passes/reapplied.h"

namespace tunesmith {
namespace {

using Form = kind::Compute::Form;

// So that each part of a joined row is as well aligned as a row of its own.
constexpr int64_t kColumnMultiple = 8;

// A product with constant weights, and the element-wise nodes that apply constants to its columns.
struct Sibling {
  const Node* product;
  int64_t columns;
  std::vector<const Node*> followers;

  const ValueRef& result() const {
    return (followers.empty() ? product : followers.back())->output();
  }
};
using Family = std::vector<Sibling>;

// The same step of each sibling. Null for one that leaves it out.
using Step = std::vector<const Node*>;

// The axis of a product's input along which its columns lie.
std::optional<int> ColumnAxisOf(const Node& product, int input) {
  const Stage& stage = product.stages()[0];
  for (const Expr& read : ReadsOf(stage)) {
    for (int axis = 0; SourceOf(read) == 1 + input && axis < IndicesOf(read).size(); ++axis) {
      if (Same(read.arg(axis), stage.spatial.back().variable)) return axis;
    }
  }
  return std::nullopt;
}

// Whether two products differ in nothing but their columns.
bool AreSiblings(const Node& a, const Node& b) {
  if (a.operations != b.operations || a.output()->dtype != b.output()->dtype) return false;
  for (int input = 0; input < a.inputs.size(); ++input) {
    const Value& x = *a.inputs[input];
    const Value& y = *b.inputs[input];
    const std::optional<int> axis = ColumnAxisOf(a, input);
    if (!axis
            ? &x != &y
            : !x.constant || !y.constant || x.dtype != y.dtype || axis != ColumnAxisOf(b, input) ||
                  !Same(With(x.shape, *axis, 1), With(y.shape, *axis, 1)))
      return false;
  }
  return true;
}

bool AreAlike(const Node& a, const Node& b) {
  return a.operations == b.operations && a.output()->dtype == b.output()->dtype &&
         std::ranges::equal(a.inputs, b.inputs, [](const ValueRef& x, const ValueRef& y) {
           return x->dtype == y->dtype && x->constant.has_value() == y->constant.has_value();
         });
}

// The constant with which a node would change nothing.
std::optional<double> NeutralOf(const Node& node) {
  const auto changes_type = [&](const ValueRef& input) {
    return !input->constant && input->dtype != node.output()->dtype;
  };
  if (std::ranges::any_of(node.inputs, changes_type)) return std::nullopt;
  if (node.Is("add")) return -0.0;
  if (node.Is("mul") || (node.Is("div") && node.inputs[1]->constant)) return 1;
  return std::nullopt;
}

// The followers as steps that all take together. Nothing if one cannot sit out another's.
std::optional<std::vector<Step>> InLockstep(const Family& family) {
  std::vector<std::span<const Node* const>> left;
  for (const Sibling& sibling : family) left.emplace_back(sibling.followers);
  for (std::vector<Step> steps;;) {
    const auto longest = std::ranges::max(left, {}, std::ranges::size);
    if (longest.empty()) return steps;
    Step& step = steps.emplace_back();
    for (auto& nodes : left) {
      const bool takes = !nodes.empty() && AreAlike(*nodes[0], *longest[0]);
      if (!takes && !NeutralOf(*longest[0])) return std::nullopt;
      step.push_back(takes ? nodes[0] : nullptr);
      nodes = nodes.subspan(takes ? 1 : 0);
    }
  }
}

// One constant for all the columns of a step, from each sibling's number or numbers.
ValueRef JoinedConstant(const Family& family, const Step& step, const Node& model, size_t input) {
  const Tensor& example = *model.inputs[input]->constant;
  const auto agrees = [&](const Node* node) {
    return node != nullptr && node->inputs[input]->constant->bytes() == example.bytes();
  };
  if (example.size() == 1 && std::ranges::all_of(step, agrees)) return model.inputs[input];
  std::string bytes;
  int64_t columns = 0;
  for (size_t index = 0; index < family.size(); ++index) {
    const Tensor own = step[index] != nullptr
                           ? *step[index]->inputs[input]->constant
                           : Tensor::Of<double>(example.dtype(), {}, {NeutralOf(model).value()});
    for (int64_t done = 0; done < family[index].columns; done += own.size()) bytes += own.bytes();
    columns += family[index].columns;
  }
  return NewConstant(Tensor(example.dtype(), {columns}, std::move(bytes)));
}

// Layers that share their weights go on sharing them.
class JoinedWeights {
 public:
  ValueRef Of(const Family& family, int input, int axis) {
    std::vector<Tensor> parts;
    Key key{.axis = axis};
    int64_t bound = family[0].product->inputs[input]->bound;
    for (const Sibling& sibling : family) {
      const Value& part = *sibling.product->inputs[input];
      parts.push_back(*part.constant);
      key.parts.emplace_back(part.constant->data(), part.dtype, part.constant->dims());
      bound = bound == 0 || part.bound == 0 ? 0 : std::max(bound, part.bound);
    }
    auto known = joined_.find(key);
    if (known == joined_.end())
      known = joined_.emplace(key, Entry{SideBySide(parts, axis), parts}).first;
    ValueRef whole = NewConstant(known->second.whole);
    whole->bound = bound;
    return whole;
  }

 private:
  struct Key {
    int axis;
    std::vector<std::tuple<const char*, DType, Dims>> parts;

    auto operator<=>(const Key&) const = default;
  };
  struct Entry {
    Tensor whole;
    std::vector<Tensor> parts;  // So that no other tensor gets their addresses.
  };

  static Tensor SideBySide(const std::vector<Tensor>& parts, int axis) {
    Dims dims = parts[0].dims();
    dims[axis] = 0;
    for (const Tensor& part : parts) dims[axis] += part.dims()[axis];
    Tensor whole(parts[0].dtype(), dims);
    const int64_t rows = CheckedElementCount(Dims(dims.begin(), dims.begin() + axis));
    char* next = whole.data();
    for (int64_t row = 0; row < rows; ++row) {
      for (const Tensor& part : parts) {
        const int64_t bytes = std::ssize(part.bytes()) / rows;
        next = std::copy_n(part.data() + row * bytes, bytes, next);
      }
    }
    return whole;
  }

  std::map<Key, Entry> joined_;
};

class SiblingJoiner {
 public:
  SiblingJoiner(Graph& graph, JoinedWeights& weights)
      : graph_(graph), readers_(graph), weights_(weights) {}

  // A family runs where its first product stood.
  void Run() {
    std::map<const Node*, std::vector<Node>> replacements;
    for (const Family& family : Families()) {
      const std::optional<std::vector<Step>> steps = InLockstep(family);
      if (family.size() < 2 || !steps) continue;
      for (const Sibling& sibling : family) {
        replacements[sibling.product];
        for (const Node* follower : sibling.followers) replacements[follower];
      }
      replacements[family[0].product] = Joined(family, *steps);
    }
    std::vector<Node> nodes;
    for (Node& node : graph_.nodes) {
      const auto others = replacements.find(&node);
      std::ranges::move(others != replacements.end() ? others->second : std::span(&node, 1),
                        std::back_inserter(nodes));
    }
    graph_.nodes = std::move(nodes);
  }

 private:
  std::vector<Family> Families() {
    std::vector<Family> families;
    for (const Node& node : graph_.nodes) {
      const std::optional<Sibling> sibling = AsSibling(node);
      if (!sibling) continue;
      const auto own = std::ranges::find_if(
          families, [&](const Family& family) { return AreSiblings(*family[0].product, node); });
      (own != families.end() ? *own : families.emplace_back()).push_back(*sibling);
    }
    return families;
  }

  std::optional<Sibling> AsSibling(const Node& node) {
    if (!node.Is("matmul") && !node.Is("coded_matmul")) return std::nullopt;
    Sibling sibling{&node, AsInteger(node.output()->shape.back()).value_or(0)};
    if (sibling.columns == 0 || sibling.columns % kColumnMultiple != 0) return std::nullopt;
    while (const Node* follower = FollowerOf(sibling.result()))
      sibling.followers.push_back(follower);
    return CanBeSlice(sibling.result()) ? std::optional(sibling) : std::nullopt;
  }

  const Node* FollowerOf(const ValueRef& x) {
    const std::vector<int>& readers = readers_.Of(x).nodes;
    if (readers.size() != 1 || readers[0] == Readers::kCaller) return nullptr;
    const Node& node = graph_.nodes[readers[0]];
    const auto is_by_column = [&](const ValueRef& input) {
      return input == x ||
             (input->constant && (input->constant->size() == 1 ||
                                  IsInteger(input->shape.back(), input->constant->size())));
    };
    return node.Is(Form::kElementwise) && Same(node.output()->shape, x->shape) &&
                   std::ranges::all_of(node.inputs, is_by_column)
               ? &node
               : nullptr;
  }

  // Whether that would cost no launch: for a node that could have fused, or for a copy.
  bool CanBeSlice(const ValueRef& result) {
    const auto suits = [&](int reader) {
      const Node& node = graph_.nodes[reader];
      if (node.Is(Form::kElementwise) || node.Is("concat")) return false;
      return !node.Is<kind::Reshape>() ||
             KeepsRowsApart(node.output()->shape, result->shape.back());
    };
    return OnlyKernelsRead(result) && std::ranges::all_of(readers_.Of(result).nodes, suits);
  }

  static bool KeepsRowsApart(const Shape& reshaped, const Expr& columns) {
    for (size_t axis = 0; axis < reshaped.size(); ++axis) {
      if (SameSize(Product(Sublist(reshaped, axis)), columns)) return true;
    }
    return false;
  }

  bool OnlyKernelsRead(const ValueRef& x) {
    return std::ranges::all_of(readers_.Of(x).nodes, [&](int reader) {
      if (reader == Readers::kCaller) return false;
      const Node& node = graph_.nodes[reader];
      return node.Is<kind::Reshape>() || node.Is(Form::kView) ? OnlyKernelsRead(node.output())
                                                              : node.Is<kind::Compute>();
    });
  }

  std::vector<Node> Joined(const Family& family, const std::vector<Step>& steps) {
    std::vector<Node> nodes = {JoinedProduct(family)};
    GraphBuilder builder(nodes, nodes[0].origin);
    ValueRef whole = nodes[0].output();
    for (const Step& step : steps) {
      const Node& model = **std::ranges::find_if(step, std::identity());
      Values inputs;
      for (size_t input = 0; input < model.inputs.size(); ++input)
        inputs.push_back(model.inputs[input]->constant ? JoinedConstant(family, step, model, input)
                                                       : whole);
      whole = Reapplied(builder, model, inputs);
    }
    int64_t first = 0;
    for (const Sibling& sibling : family) {
      ops::Part(builder, whole, RankOf(whole) - 1, first, sibling.columns);
      nodes.back().outputs = {sibling.result()};
      first += sibling.columns;
    }
    return nodes;
  }

  Node JoinedProduct(const Family& family) {
    Node node = *family[0].product;
    for (int input = 0; input < node.inputs.size(); ++input) {
      if (const std::optional<int> axis = ColumnAxisOf(node, input))
        node.inputs[input] = weights_.Of(family, input, *axis);
    }
    int64_t columns = 0;
    for (const Sibling& sibling : family) columns += sibling.columns;
    Axes& spatial = node.compute().stages[0].spatial;
    spatial.back().extent = columns;
    node.outputs = {
        NewValue(node.output()->dtype, With(node.output()->shape, spatial.size() - 1, columns))};
    return node;
  }

  Graph& graph_;
  Readers readers_;
  JoinedWeights& weights_;
};

}  // namespace

void JoinSiblingProducts(Graph& model) {
  JoinedWeights weights;
  ForEachGraph(model, [&](Graph& graph) { SiblingJoiner(graph, weights).Run(); });
}

}  // namespace tunesmith
