// A call only ever writes past what the cache holds, and the plan takes the new length last. So one
// that fails leaves the cache as it was.

#include <algorithm>
#include <set>

#include "compiler/expr/size.h"
#include "compiler/graph/refusals.h"
#include "compiler/ops/basic.h"
#include "compiler/ops/shape_rules.h"
#include "compiler/passes/editing.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/readers.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// What a name has beside `tense`. That pairs "past_key_values.0.key" with "present.0.key".
std::optional<std::string> StemOf(std::string name, const std::string& tense) {
  for (const std::string& word : {tense + "_key_values", tense}) {
    if (const size_t at = name.find(word); at != name.npos) return name.erase(at, word.size());
  }
  return std::nullopt;
}

struct Pair {
  Port past;
  Port present;
};

std::vector<Pair> FindPairs(const Graph& graph) {
  std::vector<Pair> pairs;
  for (const Port& input : graph.inputs) {
    const std::optional<std::string> stem = StemOf(input.name, "past");
    const auto output = std::ranges::find(
        graph.outputs, stem, [](const Port& port) { return StemOf(port.name, "present"); });
    if (stem && output != graph.outputs.end()) pairs.push_back({input, *output});
  }
  return pairs;
}

bool HasDimension(const std::vector<Port>& ports, const Expr& dim) {
  return std::ranges::any_of(ports, [&](const Port& port) {
    return std::ranges::count(port.value->shape, dim.get(), &Expr::get) > 0;
  });
}

// Has `view` be the part of a cached tensor from `start` on.
void LayWithin(Value& view, const ValueRef& cached, int axis, const Expr& start) {
  view.owner = cached;
  view.offset = start * cached->strides[axis];
  view.strides = cached->strides;
}

Node WriteNode(const ValueRef& part, const ValueRef& cached, int axis, const Expr& start,
               const std::string& origin) {
  const ValueRef place = NewValue(part->dtype, part->shape);
  LayWithin(*place, cached, axis, start);
  return CopyNode("keep", part, place, origin);
}

class CacheKeeper {
 public:
  CacheKeeper(Graph& graph, OpenSizes& open) : graph_(graph), open_(open), others_(graph.inputs) {}

  std::vector<Cache> Run() && {
    const std::vector<Pair> pairs = FindPairs(graph_);
    if (pairs.empty()) {
      Fail(
          Status::kUsage,
          "--keep-cache: the model has no cache\n  that is an input and an output whose names "
          "differ only in \"past\" and \"present\", as past_key_values.0.key and present.0.key do");
    }
    std::erase_if(others_, [&](const Port& input) {
      return std::ranges::any_of(pairs, [&](const Pair& p) { return p.past.value == input.value; });
    });
    for (const Pair& pair : pairs)
      Concerning("--keep-cache: input " + Quoted(pair.past.name), [&] { Keep(pair); });
    if (graph_.outputs.empty())
      Fail(Status::kUsage, "--keep-cache: the model has no output but its cache");
    for (size_t index = 0; index < caches_.size(); ++index) Finish(index);
    return std::move(caches_);
  }

 private:
  // A tensor of a cache, and what one graph makes of it.
  struct Task {
    size_t cache;
    int axis;
    ValueRef past;
    std::string present;  // The output's name.
  };

  void Keep(const Pair& pair) {
    const ValueRef& past = pair.past.value;
    const int axis = LengthAxis(pair);
    const size_t index = CacheWithLength(past->shape[axis]);
    caches_[index].members.push_back({pair.past.name, past, axis});
    past->strides = RowMajorStrides(With(past->shape, axis, caches_[index].room));
    const auto output = std::ranges::find(graph_.outputs, pair.present.name, &Port::name);
    if (output == graph_.outputs.end()) Refuse("another input has {}", Quoted(pair.present.name));
    KeepIn(graph_, output - graph_.outputs.begin(), {index, axis, past, pair.present.name});
  }

  int LengthAxis(const Pair& pair) const {
    const Value& past = *pair.past.value;
    const Value& present = *pair.present.value;
    std::vector<int> own;  // Those that no call gives.
    std::vector<int> changing;
    for (int axis = 0; axis < past.shape.size(); ++axis) {
      const Expr& dim = past.shape[axis];
      if (AsInteger(dim)) continue;
      if (!HasDimension(others_, dim)) own.push_back(axis);
      if (axis >= present.shape.size() || !SameSize(dim, present.shape[axis]))
        changing.push_back(axis);
    }
    const std::vector<int>& axes = own.empty() ? changing : own;
    if (axes.size() != 1 || past.shape[axes[0]].op() != Op::kVariable) {
      Fail(Status::kUsage,
           "--keep-cache: input {} has shape {}, and needs one open dimension for its length\n  "
           "fix any other, unless it has the name of one in an input that each call gives",
           Quoted(pair.past.name), ToString(past.shape));
    }
    return axes[0];
  }

  size_t CacheWithLength(const Expr& length) {
    const auto is_it = [&](const Cache& cache) { return Same(cache.length, length); };
    const size_t index = std::ranges::find_if(caches_, is_it) - caches_.begin();
    if (index < caches_.size()) return index;
    caches_.push_back({.length = length,
                       .next_length = SizeVariable("next_" + length->name, kMaxElements),
                       .room = SizeVariable("room_for_" + length->name, kMaxElements),
                       .longest = length});
    endings_.emplace_back();
    return index;
  }

  // Replaces an output of `graph` with writes to the cache.
  void KeepIn(Graph& graph, size_t output, const Task& task) {
    const ValueRef present = graph.outputs[output].value;
    EraseAt(graph.outputs, output);
    const Expr& length = caches_[task.cache].length;
    // So exporters say that a branch leaves the cache of an encoder alone.
    if (present == task.past || IsInteger(Product(present->shape), 0))
      return EndAt(length, graph, task);
    if (present->dtype != task.past->dtype || RankOf(present) != RankOf(task.past))
      RefuseOutput(task);
    const auto maker = std::ranges::find_if(graph.nodes, [&](const Node& node) {
      return std::ranges::count(node.outputs, present) > 0;
    });
    const auto is_read = [&](const ValueRef& x) { return !Readers(graph).Of(x).nodes.empty(); };
    if (maker != graph.nodes.end() && maker->Is("concat") && maker->inputs[0] == task.past) {
      Append(graph, maker, task);
    } else if (maker != graph.nodes.end() && maker->Is("extend_cache") &&
               maker->inputs[0] == task.past) {
      return EndAt(ExtendAtEnd(graph, maker, task), graph, task);
    } else if (maker != graph.nodes.end() && maker->Is<kind::If>()) {
      if (maker + 1 != graph.nodes.end() || is_read(present))
        Refuse("output {} comes from an If, which must then be the last node",
               Quoted(task.present));
      return KeepInBranches(*maker, present, task);
    } else if (&graph != &graph_ && !is_read(task.past)) {
      Start(graph, present, task);
    } else {
      RefuseOutput(task);
    }
    EndAt(present->shape[task.axis], graph, task);
  }

  [[noreturn]] static void RefuseOutput(const Task& task) {
    Refuse(
        "output {} is not one Concat that appends to that input, so it cannot grow in place\n  "
        "compile without the flag, and pass it back in each call",
        Quoted(task.present));
  }

  void Append(Graph& graph, std::vector<Node>::iterator concat, const Task& task) const {
    if (concat->operations[0].attributes.Integers("axis") != Dims{task.axis}) RefuseOutput(task);
    std::vector<Node> writes;
    Expr start = caches_[task.cache].length;
    for (size_t index = 1; index < concat->inputs.size(); ++index) {
      const ValueRef& part = concat->inputs[index];
      if (part->dtype != task.past->dtype) RefuseOutput(task);
      writes.push_back(WriteNode(part, task.past, task.axis, start, concat->origin));
      start = start + part->shape[task.axis];
    }
    LayWithin(*concat->output(), task.past, task.axis, 0);
    graph.nodes.insert(graph.nodes.erase(concat), writes.begin(), writes.end());
  }

  // GroupQueryAttention may write each item's new rows anywhere. Here they have to go at the end,
  // which makes it a concatenation. Returns the new length.
  Expr ExtendAtEnd(Graph& graph, std::vector<Node>::iterator node, const Task& task) {
    const Expr& held = caches_[task.cache].length;
    const Expr length = Canonical(held + node->inputs[1]->shape[task.axis]);
    const Expr stated = node->output()->shape[task.axis];
    const ValueRef starts = node->inputs[2];
    node->inputs.pop_back();

    std::vector<Node> checks;
    if (checked_starts_.insert(starts).second) {
      GraphBuilder builder(checks, node->origin, fmt::format("kept{}_", checked_starts_.size()));
      builder.Require(Equal(stated, length),
                      "its total length is {}, and the session's cache and the new tokens make {}",
                      {stated, length});
      ops::RequireAll(builder, ops::Equal(builder, starts, ops::Sizes(builder, {held})),
                      "every item must go on from the {} tokens in the session's cache: for a "
                      "padded batch, compile without --keep-cache",
                      {held});
    }
    const ptrdiff_t place = node - graph.nodes.begin();
    Append(graph, node, task);
    graph.nodes.insert(graph.nodes.begin() + place, checks.begin(), checks.end());
    return length;
  }

  void Start(Graph& branch, const ValueRef& present, const Task& task) const {
    GraphBuilder builder(branch.nodes, "output " + Quoted(task.present));
    const Shape& shape = task.past->shape;
    builder.Require(Equal(shape[task.axis], 0),
                    "this call starts a cache, and the session holds one of length {}: reset it",
                    {shape[task.axis]});
    builder.Require(AllEqual(With(present->shape, task.axis, 0), With(shape, task.axis, 0)),
                    "it has shape {}, and its input {}", {present->shape, shape});
    builder.Append(WriteNode(present, task.past, task.axis, 0, builder.origin));
  }

  void KeepInBranches(Node& node, const ValueRef& present, Task task) {
    const size_t output = std::ranges::find(node.outputs, present) - node.outputs.begin();
    const size_t input = std::ranges::find(node.inputs, task.past) - node.inputs.begin();
    EraseAt(node.outputs, output);
    if (input == node.inputs.size()) node.inputs.push_back(task.past);
    for (Graph& branch : node.bodies()) {
      if (input == branch.inputs.size())
        branch.inputs.push_back({"", NewValue(task.past->dtype, task.past->shape)});
      task.past = branch.inputs[input].value;
      task.past->strides = node.inputs[input]->strides;
      KeepIn(branch, output, task);
    }
  }

  void EndAt(const Expr& length, Graph& graph, const Task& task) {
    if (!std::ranges::all_of(FindAll(length, Op::kVariable),
                             [&](const Expr& size) { return HasDimension(graph_.inputs, size); }))
      Refuse("the length of output {} depends on the data", Quoted(task.present));
    auto& endings = endings_[task.cache];
    const auto earlier = std::ranges::find(endings, &graph, &Ending::graph);
    if (earlier == endings.end()) return endings.push_back({&graph, length});
    if (!SameSize(earlier->length, length))
      Refuse("its length has the name of an earlier input's, and grows differently");
  }

  // At the samples the room is just filled, which gives its readers the keys of a plain build.
  void Finish(size_t index) {
    Cache& cache = caches_[index];
    Expr filled = cache.length;
    for (const auto& [graph, length] : endings_[index]) {
      graph->nodes.push_back({.kind = kind::Size{},
                              .operations = {{"size"}},
                              .sizes = {length},
                              .found = {cache.next_length}});
      cache.longest = Canonical(Max(cache.longest, length));
      if (DependsOn(length, cache.length)) filled = length;
    }
    OpenSize room{.size = cache.room};
    for (const Dims& sample : SampleDims({filled}, open_)) room.samples.push_back(sample[0]);
    open_.push_back(room);
    for (OpenSize& size : open_) {
      if (Same(size.size, cache.length)) size.usual = 0;
      if (size.follows.defined()) size.usual = UsualDims({size.follows}, open_)[0];
    }
  }

  struct Ending {
    Graph* graph;
    Expr length;
  };

  Graph& graph_;
  OpenSizes& open_;
  std::vector<Port> others_;  // The inputs that calls still give.
  std::vector<Cache> caches_;
  std::vector<std::vector<Ending>> endings_;  // Of each.
  std::set<ValueRef> checked_starts_;         // Keys and values share theirs.
};

}  // namespace

std::vector<Cache> KeepCache(Graph& graph, OpenSizes& open) {
  return CacheKeeper(graph, open).Run();
}

}  // namespace tunesmith
