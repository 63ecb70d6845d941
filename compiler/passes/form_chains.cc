#include <algorithm>
#include <map>
#include <set>

#include "compiler/expr/size.h"
#include "compiler/forms/attention.h"
#include "compiler/forms/parts.h"
#include "compiler/forms/strips.h"
#include "compiler/graph/extract.h"
#include "compiler/passes/gpu_passes.h"
#include "compiler/passes/joining.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/readers.h"

namespace tunesmith {
namespace {

// These decide keys, so they hold for every target. Smaller tensors stay in a core's cache anyway,
// and larger weights would not stay there from one strip to the next.
constexpr int64_t kLeastLinkBytes = 512 << 10;
constexpr int64_t kMostWeightBytes = 320 << 10;
constexpr size_t kMostLinked = 3;
constexpr size_t kMostInAttention = 8;

using Chain = std::vector<int>;  // Of nodes, in order.

// With one item of an open batch. Zero if any other size is open.
int64_t BytesIn(const Value& value) {
  Shape shape = value.shape;
  if (shape.size() > 2 && !AsInteger(shape[0])) shape[0] = 1;
  return AsInteger(Product(shape)).value_or(0) * SizeOf(value.dtype);
}

bool IsLoneProduct(const Node& node) {
  return node.stages().size() == 1 && IsProduct(node.stages()[0]);
}

// Whether a last digit of what a node reads cannot change its result by much more. Otherwise, a
// candidate's check could not tell an earlier sum's rounding from a fault. Fusion has seen to that
// behind a node's own sums.
bool IsSmooth(const Node& node) {
  if (node.stages().size() > 1) {
    constexpr std::string_view kRows[] = {"softmax", "log_softmax", "standardize", "rms_normalize"};
    return std::ranges::count(kRows, node.operations[0].name) > 0;
  }
  const Stage& stage = node.stages()[0];
  if (RoundsSums(stage)) return IsProduct(stage) || Slides(stage);
  bool smooth = stage.reducer == Reducer::kNone || Slides(stage);
  Visit(stage.value, [&](const Expr& e) {
    if (!IsElementwise(e.op()) || !IsFloat(e.arg(0).dtype())) return;
    constexpr Op kSharp[] = {Op::kFloor, Op::kRound, Op::kSqrt, Op::kLog, Op::kPow, Op::kRem};
    const Expr& last = e.args().back();
    const bool by_number = last.op() == Op::kConstant ||
                           (last.op() == Op::kRead && node.inputs[SourceOf(last) - 1]->constant);
    smooth &= IsFloat(e.dtype()) && !IsHalf(e.dtype()) && std::ranges::count(kSharp, e.op()) == 0 &&
              (e.op() != Op::kDiv || by_number);
  });
  return smooth;
}

// Strips suit a product that reads each row of its input only once, or that has few channels to
// read. Larger windows have Winograd's method.
bool SuitsStrips(const Node& node) {
  constexpr int64_t kFewChannels = 4;
  if (!IsLoneProduct(node)) return true;
  const Value& weights = *node.inputs[1];
  return weights.constant && BytesIn(weights) <= kMostWeightBytes &&
         (!Slides(node.stages()[0]) || AsInteger(node.inputs[0]->shape[1]) <= kFewChannels ||
          IsInteger(weights.shape[1], 1) ||
          IsInteger(Product(Exprs(weights.shape.begin() + 2, weights.shape.end())), 1));
}

// Its sums are exact, so its epilogue may round them to steps. Only another such node may feed it.
bool MultipliesBytes(const Node& node) {
  return IsLoneProduct(node) && !RoundsSums(node.stages()[0]) && SizeOf(node.inputs[0]->dtype) == 1;
}

class ChainFinder {
 public:
  ChainFinder(Graph& graph, bool for_gpus)
      : nodes_(graph.nodes), readers_(graph), taken_(nodes_.size()), for_gpus_(for_gpus) {}

  // A chain runs where its last node stood.
  void Run() {
    for (int index = 0; index < nodes_.size(); ++index) Take(AttentionFrom(index));
    for (const Chain& chain : HeaviestLinks()) Take(chain);
    std::vector<Node> nodes;
    for (size_t index = 0; index < nodes_.size(); ++index) {
      if (!taken_[index]) nodes.push_back(std::move(nodes_[index]));
      if (joined_.contains(index)) nodes.push_back(std::move(joined_.at(index)));
    }
    nodes_ = std::move(nodes);
  }

 private:
  // A product of two tensors, all that is made of it through a softmax, and a product of that.
  Chain AttentionFrom(int first) {
    if (!IsFree(first) || !IsLoneProduct(nodes_[first]) || nodes_[first].inputs[1]->constant)
      return {};
    Chain chain = {first};
    std::set<int> waiting;
    while (chain.size() < kMostInAttention && CanPassOn(chain.back())) {
      const std::vector<int>& readers = readers_.Of(nodes_[chain.back()].output()).nodes;
      waiting.insert(readers.begin(), readers.end());
      chain.push_back(waiting.extract(waiting.begin()).value());
      if (!IsLoneProduct(nodes_[chain.back()])) continue;
      const auto is_softmax = [&](int node) {
        return nodes_[node].operations[0].name == "softmax";
      };
      return waiting.empty() && std::ranges::any_of(chain, is_softmax) && RunsAsOne(chain)
                 ? chain
                 : Chain();
    }
    return {};
  }

  // Links the largest tensors first, so that chains end where the least has to be written out.
  std::vector<Chain> HeaviestLinks() {
    std::vector<int> makers;
    for (int index = 0; index < nodes_.size(); ++index) {
      if (IsLink(index)) makers.push_back(index);
    }
    std::ranges::stable_sort(makers, std::greater(),
                             [&](int maker) { return BytesIn(*nodes_[maker].output()); });
    std::vector<Chain> chains(nodes_.size());
    std::vector<int> chain_of(nodes_.size());
    for (int index = 0; index < nodes_.size(); ++index) chains[chain_of[index] = index] = {index};
    for (const int maker : makers) {
      Chain& tail = chains[chain_of[ReaderOf(maker)]];
      if (tail[0] != ReaderOf(maker)) continue;
      Chain both = chains[chain_of[maker]];
      both.insert(both.end(), tail.begin(), tail.end());
      if (both.size() > kMostLinked || !RunsInStrips(both)) continue;
      tail.clear();
      for (const int member : both) chain_of[member] = chain_of[maker];
      chains[chain_of[maker]] = std::move(both);
    }
    return chains;
  }

  bool IsLink(int maker) {
    if (!IsFree(maker) || !CanPassOn(maker)) return false;
    const ValueRef& link = nodes_[maker].output();
    const Node& reader = nodes_[ReaderOf(maker)];
    const auto reads_link = [&](int node) { return node == ReaderOf(maker); };
    return BytesIn(*link) >= kLeastLinkBytes &&
           std::ranges::all_of(readers_.Of(link).nodes, reads_link) &&
           OwnerOf(reader.inputs[0]) == link && SuitsStrips(nodes_[maker]) && SuitsStrips(reader);
  }

  int ReaderOf(int maker) { return readers_.Of(nodes_[maker].output()).nodes[0]; }

  bool IsFree(int index) const {
    if (index == Readers::kCaller || taken_[index] || !nodes_[index].Is<kind::Compute>())
      return false;
    const Node& node = nodes_[index];
    return node.compute().steps.empty() && HasOnlyOpenSizes({.sizes = SizesUsedBy(node)}) &&
           (IsSmooth(node) || MultipliesBytes(node));
  }

  // Whether a node's result can be a temporary of a chain that has all its readers.
  bool CanPassOn(int maker) {
    const ValueRef& result = nodes_[maker].output();
    const auto can_read = [&](int reader) {
      return IsFree(reader) &&
             (!MultipliesBytes(nodes_[reader]) || MultipliesBytes(nodes_[maker])) &&
             std::ranges::all_of(nodes_[reader].inputs, [&](const ValueRef& input) {
               return OwnerOf(input) != result || CanReadWithin(*input);
             });
    };
    const std::vector<int>& readers = readers_.Of(result).nodes;
    const bool has_fit_type = MultipliesBytes(nodes_[maker])
                                  ? SizeOf(result->dtype) == 1
                                  : IsFloat(result->dtype) && !IsHalf(result->dtype);
    return !result->owner && has_fit_type && !readers.empty() &&
           std::ranges::all_of(readers, can_read);
  }

  Node NodeFor(const Chain& chain) const {
    std::vector<Node> members;
    for (const int member : chain) members.push_back(nodes_[member]);
    return Joined(members);
  }

  bool RunsInStrips(const Chain& chain) const {
    return MatchStrips(WorkloadOf(NodeFor(chain))).has_value();
  }

  // One token's attention has no strips, but it is one launch all the same.
  bool RunsAsOne(const Chain& attention) const {
    return RunsInStrips(attention) || (for_gpus_ && MatchAttention(WorkloadOf(NodeFor(attention))));
  }

  void Take(const Chain& chain) {
    if (chain.size() < 2) return;
    joined_.emplace(chain.back(), NodeFor(chain));
    for (const int member : chain) taken_[member] = true;
  }

  std::vector<Node>& nodes_;
  Readers readers_;
  std::vector<bool> taken_;
  bool for_gpus_;
  std::map<size_t, Node> joined_;  // By the place of its last node.
};

}  // namespace

void FormChains(Graph& graph) { ChainFinder(graph, false).Run(); }

void FormChainsForGpus(Graph& graph) { ChainFinder(graph, true).Run(); }

}  // namespace tunesmith
