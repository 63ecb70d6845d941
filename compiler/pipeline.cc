#include "compiler/pipeline.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/graph/extract.h"
#include "compiler/passes/passes.h"

namespace tunesmith {
namespace {

struct Pass {
  std::string_view name;
  std::function<void(Graph&)> run;
  bool required = false;
};

void RunPasses(ImportedModel& model, const IrDump& dump, Passes which) {
  const Pass passes[] = {
      {"import", [](Graph&) {}, true},
      {"remove-dead-nodes", RemoveDeadNodes, true},
      {"fold-scales", FoldScales},
      {"run-per-sample", [&](Graph& g) { RunPerSample(g, model.samples, model.batched_inputs); },
       true},
      {"choose-layouts", ChooseLayouts, true},
      {"fuse", Fuse},
      {"concatenate-in-place", ConcatenateInPlace},
  };
  for (const Pass& pass : passes) {
    if (!pass.required && which == Passes::kOnlyRequired) continue;
    try {
      pass.run(model.graph);
      dump.Write(fmt::format("graph-{}-{}.txt", &pass - passes, pass.name),
                 [&] { return ToString(model.graph); });
      Verify(model.graph);
    } catch (const std::logic_error& error) {
      throw std::logic_error(fmt::format("in pass {}: {}", pass.name, error.what()));
    }
  }
}

bool IsStep(const Node& node) {
  const auto is_float = [](const ValueRef& value) { return IsFloat(value->dtype); };
  return std::ranges::any_of(node.inputs, is_float) &&
         (!is_float(node.output()) || node.Is("floor") || node.Is("ceil") || node.Is("round") ||
          node.Is("sign"));
}

int64_t WeightBytes(const Graph& graph) {
  std::unordered_set<const char*> seen;
  int64_t bytes = 0;
  for (const Node& node : graph.nodes) {
    for (const ValueRef& input : node.inputs) {
      const std::optional<Tensor>& constant = input->constant;
      if (constant && seen.insert(constant->data()).second) bytes += std::ssize(constant->bytes());
    }
  }
  return bytes;
}

}  // namespace

Model Prepare(ImportedModel imported, const IrDump& dump, Passes passes) {
  const bool has_steps = std::ranges::any_of(imported.graph.nodes, IsStep);
  RunPasses(imported, dump, passes);
  Model model{.graph = std::move(imported.graph), .has_steps = has_steps};
  model.weight_bytes = WeightBytes(model.graph);
  std::unordered_map<std::string, int> task_of_key;
  for (const Node& node : model.graph.nodes) {
    if (node.kind == Node::Kind::kRoutine) {
      model.task_of_node.push_back(-1);
      continue;
    }
    const auto [entry, is_new] = task_of_key.emplace(KeyOf(node), model.tasks.size());
    if (is_new) model.tasks.push_back({WorkloadOf(node)});
    ++model.tasks[entry->second].uses;
    model.task_of_node.push_back(entry->second);
  }
  return model;
}

}  // namespace tunesmith
