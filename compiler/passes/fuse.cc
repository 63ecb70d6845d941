#include <algorithm>
#include <set>

#include "compiler/passes/passes.h"
#include "compiler/passes/readers.h"

namespace tunesmith {
namespace {

// Bounds the code in an epilogue, which is unrolled over a whole register tile.
constexpr size_t kMaxGroupSize = 12;

// Node indices in order: any node, then element-wise ones.
using Group = std::vector<int>;

// Whether one stage, the last, writes the whole output.
bool TakesEpilogue(const Node& node) {
  return std::ranges::count(node.stages(), 0, &Stage::operand) == 1 &&
         node.stages().back().operand == 0;
}

class Fuser {
 public:
  explicit Fuser(Graph& graph) : nodes_(graph.nodes), readers_(graph), taken_(nodes_.size()) {}

  // A group runs where its last node stood. Nothing outside reads the others, so that is in time.
  void Run() {
    std::vector<std::optional<Node>> placed(nodes_.size());
    for (int index = 0; index < nodes_.size(); ++index) {
      if (taken_[index]) continue;
      const Group group = GroupFrom(index);
      for (const int member : group) taken_[member] = true;
      placed[group.back()] = Merge(group);
    }
    nodes_.clear();
    for (std::optional<Node>& node : placed) {
      if (node) nodes_.push_back(std::move(*node));
    }
  }

 private:
  // The position in `group` of the node that makes `value`, or -1.
  int MakerIn(const Group& group, const ValueRef& value) const {
    const auto maker =
        std::ranges::find(group, value, [&](int index) { return nodes_[index].output(); });
    return maker == group.end() ? -1 : static_cast<int>(maker - group.begin());
  }

  // A candidate's sums round differently from the reference's. The check could not tell that from
  // a fault if the epilogue magnified it.
  bool CanJoin(const Group& group, int index) const {
    if (index == Readers::kCaller || taken_[index]) return false;
    const Node& first = nodes_[group[0]];
    const Node& node = nodes_[index];
    if (!node.Is(kind::Compute::Form::kElementwise) ||
        !Same(node.output()->shape, first.output()->shape))
      return false;
    return std::ranges::none_of(first.stages(), RoundsSums) ||
           std::all_of(node.inputs.begin() + node.compute().smooth_inputs, node.inputs.end(),
                       [&](const ValueRef& input) { return MakerIn(group, input) < 0; });
  }

  // The longest run of readers that leaves only its last value needed outside.
  Group GroupFrom(int first) {
    Group group = {first};
    size_t closed_size = 1;
    bool rounded = false;
    std::set<int> waiting;
    while (TakesEpilogue(nodes_[first]) && group.size() < kMaxGroupSize) {
      const Readers::Uses& uses = readers_.Of(nodes_[group.back()].output());
      waiting.insert(uses.nodes.begin(), uses.nodes.end());
      if (uses.viewed || waiting.empty() || !CanJoin(group, *waiting.begin())) break;
      group.push_back(waiting.extract(waiting.begin()).value());
      // Rounding to 16 bits magnifies a sum's error past what wider types allow.
      const bool half = IsHalf(nodes_[group.back()].output()->dtype);
      rounded |= half;
      if (waiting.empty() && (half || !rounded)) closed_size = group.size();
    }
    group.resize(closed_size);
    return group;
  }

  Node Merge(const Group& group) {
    if (group.size() == 1) return std::move(nodes_[group[0]]);
    Node fused = nodes_[group[0]];
    const int first_temporary = static_cast<int>(fused.inputs.size()) + 1;
    int added = 0;
    for (size_t k = 1; k < group.size(); ++k) {
      for (const ValueRef& input : nodes_[group[k]].inputs)
        added += MakerIn(group, input) < 0 ? 1 : 0;
    }
    for (Stage& stage : fused.compute().stages) {
      if (stage.operand >= first_temporary) stage.operand += added;
      stage = RewriteReads(std::move(stage), [&](const Expr& read) {
        if (SourceOf(read) < first_temporary) return read;
        return Read(SourceOf(read) + added, read.dtype(), IndicesOf(read),
                    read->padded ? read.args().back() : Expr());
      });
    }

    Stage& last = fused.compute().stages.back();
    Exprs results = {last.value};
    for (size_t k = 1; k < group.size(); ++k) {
      const Node& node = nodes_[group[k]];
      Operation& operation = fused.operations.emplace_back(node.operations[0]);
      for (Operation::Argument& argument : operation.arguments) {
        const ValueRef& input = node.inputs[argument.index];
        const int maker = MakerIn(group, input);
        argument = {maker >= 0, maker >= 0 ? maker : static_cast<int>(fused.inputs.size())};
        if (maker < 0) fused.inputs.push_back(input);
      }
      Stage stage = node.stages()[0];
      stage.value = Substitute(stage.value, Bind(stage.at, last.at));
      results.push_back(RewriteReads(stage, [&](const Expr& read) {
                          const auto [is_result, index] = operation.arguments[SourceOf(read) - 1];
                          return is_result ? results[index]
                                           : Read(index + 1, read.dtype(), IndicesOf(read));
                        }).value);
    }
    last.value = results.back();
    fused.outputs = nodes_[group.back()].outputs;
    fused.compute().form = kind::Compute::Form::kAny;
    return fused;
  }

  std::vector<Node>& nodes_;
  Readers readers_;
  std::vector<bool> taken_;
};

}  // namespace

void Fuse(Graph& graph) { Fuser(graph).Run(); }

}  // namespace tunesmith
