#include "compiler/pipeline.h"

#include <algorithm>
#include <climits>
#include <unordered_map>
#include <unordered_set>

#include "compiler/expr/index_facts.h"
#include "compiler/expr/size.h"
#include "compiler/graph/extract.h"
#include "compiler/graph/facts.h"
#include "compiler/passes/gpu_passes.h"
#include "compiler/passes/passes.h"
#include "compiler/take_samples.h"

namespace tunesmith {
namespace {

struct Pass {
  enum Use : uint8_t { kOptional, kRequired, kForGpus };

  std::string_view name;
  std::function<void(Graph&)> run;
  Use use = kOptional;
};

std::function<void(Graph&)> InEveryGraph(void (*pass)(Graph&)) {
  return [pass](Graph& graph) { ForEachGraph(graph, pass); };
}

// For a pass that leaves behind what it has replaced.
std::function<void(Graph&)> Pruned(void (*pass)(Graph&)) {
  return [pass](Graph& graph) {
    pass(graph);
    RemoveDeadNodes(graph);
  };
}

std::vector<Cache> RunPasses(ImportedModel& model, const IrDump& dump, Passes which) {
  using enum Pass::Use;
  std::vector<Cache> caches;
  const auto keep_cache = [&](Graph& graph) {
    if (model.keeps_cache) caches = KeepCache(graph, model.open);
  };
  const Pass passes[] = {
      {"mark-half-products", InEveryGraph(MarkHalfProducts), kForGpus},
      {"import", InEveryGraph(ForgetFacts), kRequired},
      {"keep-integers", Pruned(KeepIntegers)},
      {"multiply-integers", Pruned(MultiplyIntegers)},
      {"keep-weights-narrow", Pruned(KeepWeightsNarrow)},
      {"fold-constants", FoldConstants},
      {"name-activations", InEveryGraph(NameActivations)},
      {"name-rows", NameRows},
      {"spare-second-factors", InEveryGraph(SpareSecondFactors)},
      {"remove-dead-nodes", RemoveDeadNodes, kRequired},
      {"gather-picked-slices", InEveryGraph(GatherPickedSlices), kForGpus},
      {"transpose-unmerged", Pruned(TransposeUnmerged), kForGpus},
      {"scale-before-views", Pruned(ScaleBeforeViews), kForGpus},
      {"fold-scales", InEveryGraph(FoldScales)},
      {"join-sibling-products", JoinSiblingProducts, kForGpus},
      {"store-halves", StoreHalves, kForGpus},
      {"narrow-products", [&](Graph& g) { NarrowProducts(g, model.precision); }},
      {"read-integers", Pruned(ReadIntegers)},
      {"run-per-sample", [&](Graph& g) { RunPerSample(g, model.samples, model.batched_inputs); },
       kRequired},
      {"defer-checks", Pruned(DeferChecks), kForGpus},
      {"keep-cache", keep_cache, kRequired},
      {"choose-layouts", InEveryGraph(ChooseLayouts), kRequired},
      {"fuse", InEveryGraph(Fuse)},
      {"concatenate-in-place", InEveryGraph(ConcatenateInPlace)},
      {"lay-out-temporaries", InEveryGraph(LayOutTemporaries), kRequired},
      {"roll-for-blocks", InEveryGraph(RollRecurrencesForBlocks), kForGpus},
      {"roll-recurrences", InEveryGraph(RollRecurrences)},
      {"form-chains", InEveryGraph(which == Passes::kForGpus ? FormChainsForGpus : FormChains)},
      {"write-through-copies", InEveryGraph(WriteThroughCopies), kForGpus},
  };
  int number = 0;
  for (const Pass& pass : passes) {
    if (pass.use != kRequired && which == Passes::kOnlyRequired) continue;
    if (pass.use == kForGpus && which != Passes::kForGpus) continue;
    try {
      pass.run(model.graph);
      dump.Write(fmt::format("graph-{}-{}.txt", number++, pass.name),
                 [&] { return ToString(model.graph); });
      Verify(model.graph);
    } catch (const std::logic_error& error) {
      throw std::logic_error(fmt::format("in pass {}: {}", pass.name, error.what()));
    }
  }
  return caches;
}

int64_t WeightBytes(Graph& model) {
  std::unordered_set<const char*> seen;
  int64_t bytes = 0;
  ForEachGraph(model, [&](const Graph& graph) {
    for (const Node& node : graph.nodes) {
      for (const ValueRef& input : node.inputs) {
        const std::optional<Tensor>& constant = input->constant;
        if (constant && seen.insert(constant->data()).second)
          bytes += std::ssize(constant->bytes());
      }
    }
  });
  return bytes;
}

bool HaveLikeOperands(const Workload& a, const Workload& b) {
  return !a.sizes.empty() ||
         std::ranges::equal(a.operands, b.operands, [](const Operand& x, const Operand& y) {
           return x.dtype == y.dtype && Same(x.shape, y.shape);
         });
}

class TaskExtractor {
 public:
  // A guess at `runs` can weigh a task, but must not pass for a count in a profile.
  void Visit(Graph& graph, int64_t runs, bool certain) {
    for (Node& node : graph.nodes) {
      node.runs = certain ? static_cast<int>(runs) : 0;
      for (Graph& body : node.bodies()) {
        for (size_t index = 0; index < body.inputs.size(); ++index)
          borrowed_alignments_[body.inputs[index].value.get()] = AlignmentOf(node.inputs[index]);
        Visit(body, std::min(runs * Repeats(node), kMaxRuns), certain && IsCounted(node, runs));
      }
      if (!node.Is<kind::Compute>()) continue;
      Workload workload = WorkloadOf(node);
      // A key says nothing of how sizes that are found at run time come about.
      const auto [entry, is_new] = task_of_text_.emplace(
          workload.sizes.empty() ? workload.key : ToString(workload), tasks_.size());
      Check(is_new || HaveLikeOperands(workload, tasks_[entry->second].workload),
            "two workloads have one key");
      if (is_new) tasks_.push_back({std::move(workload)});
      node.compute().task = entry->second;
      LimitAlignments(node, tasks_[node.compute().task].workload.operands);
      int& uses = tasks_[node.compute().task].uses;
      uses = static_cast<int>(std::min<int64_t>(uses + runs, INT_MAX));
    }
  }

  std::vector<Task> Finish() && { return std::move(tasks_); }

 private:
  static constexpr int64_t kMaxRuns = 1 << 20;

  static int64_t Repeats(const Node& node) {
    constexpr int64_t kGuess = 8;
    if (!node.Is<kind::Loop>()) return 1;
    const int64_t limit = AsInteger(node.sizes[0]).value_or(kGuess);
    return limit >= 1 && limit <= kMaxRuns ? limit : kGuess;
  }

  // Whether a body that runs at all, in a node that runs `runs` times, is sure to run that often
  // times its repeats.
  static bool IsCounted(const Node& node, int64_t runs) {
    if (!node.Is<kind::Loop>()) return runs == 1;
    return IsInteger(node.sizes[0], Repeats(node)) &&
           IsInteger(Canonical(And(node.sizes[1], node.bodies()[0].proceed)), 1);
  }

  int64_t AlignmentOf(const ValueRef& value) const {
    const auto borrowed = borrowed_alignments_.find(OwnerOf(value).get());
    return std::min(borrowed != borrowed_alignments_.end() ? borrowed->second : kWidestAccess,
                    IndexAnalysis().Of(value->offset * SizeOf(value->dtype)).divisor);
  }

  void LimitAlignments(const Node& node, std::vector<Operand>& operands) const {
    for (size_t index = 0; index <= node.inputs.size(); ++index) {
      const ValueRef& value = index == 0 ? node.output() : node.inputs[index - 1];
      operands[index].alignment = std::min(operands[index].alignment, AlignmentOf(value));
    }
  }

  // Of the inputs of bodies, which may stand for a part of another value.
  std::unordered_map<const Value*, int64_t> borrowed_alignments_;
  std::vector<Task> tasks_;
  std::unordered_map<std::string, int> task_of_text_;
};

}  // namespace

Model Prepare(ImportedModel imported, const IrDump& dump, Passes passes) {
  Model model;
  model.caches = RunPasses(imported, dump, passes);
  model.graph = std::move(imported.graph);
  for (const Cache& cache : model.caches) {
    std::erase_if(model.graph.inputs, [&](const Port& input) {
      return std::ranges::count(cache.members, input.value, &Cache::Member::value) > 0;
    });
  }
  model.open = std::move(imported.open);
  model.examples = std::move(imported.examples);
  model.weight_bytes = WeightBytes(model.graph);
  TaskExtractor extractor;
  extractor.Visit(model.graph, 1, true);
  model.tasks = std::move(extractor).Finish();
  TakeSamples(model);
  return model;
}

std::vector<const Task*> TasksToTune(const Model& model) {
  std::vector<const Task*> tasks;
  std::unordered_set<std::string_view> keys;
  for (const Task& task : model.tasks) {
    if (task.workload.sizes.empty()) keys.insert(task.workload.key);
  }
  for (const Task& task : model.tasks) {
    for (const Task& fixed : task.measured()) {
      if (&fixed == &task || keys.insert(fixed.workload.key).second) tasks.push_back(&fixed);
    }
  }
  return tasks;
}

}  // namespace tunesmith
