// Every tensor that depends on a batched input gets a new first axis, and every stage a loop over
// it. No operator can mix samples that way, whatever it does with the model's own batch axis.
// A graph with nodes that cannot do that becomes the body of a loop over the samples.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ops/basic.h"
#include "compiler/ops/control.h"
#include "compiler/ops/shape_rules.h"
#include "compiler/passes/passes.h"
#include "support/text.h"

namespace tunesmith {
namespace {

bool StartsWithOne(const ValueRef& value) {
  return RankOf(value) > 0 && IsInteger(value->shape[0], 1);
}

// Whether a node can take all samples at once. These routines count their rows in their first size.
bool TakesMoreRows(const Node& node) {
  using enum runtime::Routine;
  if (!node.Is<kind::Routine>()) return node.bodies().empty() && !node.Is<kind::Append>();
  const runtime::Routine routine = node.As<kind::Routine>().routine;
  return routine == kIndices || routine == kTopK || routine == kCumulate;
}

bool DrawsNoise(const Node& node) {
  return node.Is("noise") || std::ranges::any_of(node.bodies(), [](const Graph& body) {
           return std::ranges::any_of(body.nodes, DrawsNoise);
         });
}

// `batched` has an item for each operand.
Stage LoopOverSamples(Stage stage, const std::vector<bool>& batched, const Expr& samples) {
  const Expr sample = Variable("sample");
  stage.spatial = Axes{{sample, samples}} + stage.spatial;
  stage.at = Concatenate({{sample}, stage.at});
  return RewriteReads(std::move(stage), [&](const Expr& read) {
    if (!batched[SourceOf(read)]) return read;
    return WithArgs(read, Concatenate({{sample}, read.args()}));
  });
}

class Batcher {
 public:
  Batcher(Graph& graph, Expr samples) : graph_(graph), samples_(std::move(samples)) {}

  void Run(const std::vector<bool>& batched_inputs) {
    for (size_t index = 0; index < graph_.inputs.size(); ++index) {
      if (!batched_inputs[index]) continue;
      Port& input = graph_.inputs[index];
      const ValueRef single =
          std::exchange(input.value, NewValue(input.value->dtype, Joined(input.value)));
      GraphBuilder builder(nodes_, "input " + Quoted(input.name));
      batches_[single] = {ops::Reshape(builder, input.value, Stacked(single))};
      singles_.push_back(single);
    }
    if (FitsInKernels()) {
      for (Node& node : graph_.nodes) Add(std::move(node));
    } else {
      AddLoop();
    }
    for (Port& output : graph_.outputs) JoinSamples(output);
    graph_.nodes = std::move(nodes_);
  }

 private:
  struct Batch {
    ValueRef value;
    std::string lost_at;  // The node at which the model's batch axis stopped being the first.
  };

  Shape Stacked(const ValueRef& single) const { return Concatenate({{samples_}, single->shape}); }
  Shape Joined(const ValueRef& single) const {
    return Concatenate({{samples_}, Sublist(single->shape, 1)});
  }

  [[noreturn]] void RefuseAt(const std::string& origin, const std::string& reason) const {
    Refuse(
        "{}: {}, so this model, whose batch is fixed at 1, cannot run at batch {}\n"
        "  export it with an open batch dimension, or give --whole-input for one run on all {}",
        origin, reason, ToString(samples_), ToString(samples_));
  }

  bool FitsInKernels() const {
    std::unordered_set<ValueRef> batched(singles_.begin(), singles_.end());
    for (const Node& node : graph_.nodes) {
      if (DrawsNoise(node)) return false;  // Each sample needs its own.
      if (std::ranges::none_of(node.inputs, [&](const ValueRef& v) { return batched.contains(v); }))
        continue;
      if (!TakesMoreRows(node)) return false;
      batched.insert(node.outputs.begin(), node.outputs.end());
    }
    return true;
  }

  // Runs the whole graph once for each sample.
  void AddLoop() {
    GraphBuilder builder(nodes_, "the batch", "sample");
    const auto body = [&](GraphBuilder& inner, const Expr& sample, const Values&) {
      std::unordered_map<ValueRef, ValueRef> parts;
      for (const ValueRef& single : singles_)
        parts[single] = ops::Pick(inner, batches_[single].value, 0, sample);
      const auto part_or_self = [&](const ValueRef& v) { return parts.contains(v) ? parts[v] : v; };
      for (Node node : graph_.nodes) {
        std::ranges::transform(node.inputs, node.inputs.begin(), part_or_self);
        inner.Append(std::move(node));
      }
      ops::Iteration iteration;
      for (const Port& output : graph_.outputs)
        iteration.items.push_back(part_or_self(output.value));
      return iteration;
    };
    const Values stacks = ops::Loop(builder, samples_, Bool(true), {}, body);
    for (size_t index = 0; index < stacks.size(); ++index) {
      const ValueRef& output = graph_.outputs[index].value;
      if (!AsDims(output->shape)) RefuseAt(MakerOf(output), "its size differs between samples");
      batches_[output] = {stacks[index], MakerOf(output)};
    }
  }

  std::string MakerOf(const ValueRef& value) const {
    for (const Node& node : graph_.nodes) {
      if (std::ranges::count(node.outputs, value) > 0) return node.origin;
    }
    return "a constant";
  }

  void Add(Node node) {
    Dims batched_inputs;
    std::string lost_at = node.origin;
    for (ValueRef& input : node.inputs) {
      const auto batch = batches_.find(input);
      if (batch == batches_.end()) continue;
      batched_inputs.push_back(&input - node.inputs.data());
      if (!batch->second.lost_at.empty()) lost_at = batch->second.lost_at;
      input = batch->second.value;
    }
    if (!batched_inputs.empty()) {
      const Values singles = node.outputs;
      TakeAllSamples(node, batched_inputs, samples_);
      for (size_t index = 0; index < singles.size(); ++index)
        batches_[singles[index]] = {node.outputs[index],
                                    StartsWithOne(singles[index]) ? "" : lost_at};
    }
    nodes_.push_back(std::move(node));
  }

  void JoinSamples(Port& output) {
    GraphBuilder builder(nodes_, "output " + Quoted(output.name));
    const auto batch = batches_.find(output.value);
    if (batch == batches_.end()) {
      if (StartsWithOne(output.value))
        output.value = ops::Expand(builder, output.value, Joined(output.value));
      return;
    }
    if (!StartsWithOne(output.value)) {
      RefuseAt(batch->second.lost_at,
               fmt::format("it leaves output {} with shape {} and no batch axis",
                           Quoted(output.name), ToString(output.value->shape)));
    }
    output.value = ops::Reshape(builder, batch->second.value, Joined(output.value));
  }

  Graph& graph_;
  Expr samples_;
  std::vector<Node> nodes_;
  Values singles_;  // The batched inputs, as the graph for one sample has them.
  std::unordered_map<ValueRef, Batch> batches_;
};

}  // namespace

void TakeAllSamples(Node& node, const Dims& batched_inputs, const Expr& samples) {
  const auto stack = [&](ValueRef& single) {
    single = NewValue(single->dtype, Concatenate({{samples}, single->shape}));
  };
  node.operations[0].attributes.Add({"per_sample", batched_inputs});
  std::ranges::for_each(node.outputs, stack);
  if (node.Is<kind::Routine>()) node.sizes[0] = node.sizes[0] * samples;
  if (!node.Is<kind::Compute>()) return;
  kind::Compute& compute = node.compute();
  std::ranges::for_each(compute.temporaries, stack);
  std::vector<bool> batched(OperandsOf(node).size(), true);
  for (int64_t input = 0; input < node.inputs.size(); ++input)
    batched[1 + input] = std::ranges::count(batched_inputs, input) > 0;
  for (Stage& stage : compute.stages) stage = LoopOverSamples(std::move(stage), batched, samples);
  ++compute.channel_axis;
}

void RunPerSample(Graph& graph, const Expr& samples, const std::vector<bool>& batched_inputs) {
  if (!IsInteger(samples, 1)) Batcher(graph, samples).Run(batched_inputs);
}

}  // namespace tunesmith
