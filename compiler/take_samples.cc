#include "compiler/take_samples.h"

#include <algorithm>
#include <map>

#include "compiler/graph/extract.h"
#include "compiler/keys/rebuild.h"

namespace tunesmith {
namespace {

// Code for such a size serves all larger ones, and those would take long to measure.
constexpr double kMostElements = 1 << 28;

bool IsWorthASample(const Workload& fixed) {
  return std::ranges::all_of(fixed.operands, [](const Operand& operand) {
    double elements = 1;
    for (const Expr& dim : operand.shape) elements *= static_cast<double>(*AsInteger(dim));
    return elements >= 1 && (elements <= kMostElements || operand.role == Operand::Role::kConstant);
  });
}

// A key holds a formula as text. Those of a chain are its links' sizes and strides, and so have
// values. Nothing if there is another.
std::optional<std::vector<Operation>> OperationsAt(const Node& node, const Bindings& sizes) {
  std::map<std::string, int64_t> values;
  std::vector<Exprs> lists = {node.sizes};
  for (const ValueRef& operand : OperandsOf(node))
    lists.insert(lists.end(), {operand->shape, CanonicalStrides(*operand)});
  for (const Exprs& list : lists) {
    for (const Expr& size : list) values[ToString(size)] = *AsInteger(Substitute(size, sizes));
  }
  std::vector<Operation> operations = node.operations;
  for (Operation& operation : operations) {
    OpAttributes fixed;
    for (OpAttribute attribute : operation.attributes) {
      const Dims shape = fixed.Integers("gives").value_or(Dims());
      for (size_t index = 0; index < attribute.items.size(); ++index) {
        Literal& item = attribute.items[index];
        const std::string text = ToString(item);
        const auto is_named = [&](const auto& size) {
          return text.find(size.first->name) != text.npos;
        };
        if (std::holds_alternative<std::string>(item) && std::ranges::any_of(sizes, is_named)) {
          if (!values.contains(text)) return std::nullopt;
          item = values.at(text);
        }
        if (attribute.name == "layout" && index < shape.size() && shape[index] == 1)
          item = int64_t{0};
      }
      fixed.Add(std::move(attribute));
    }
    operation.attributes = fixed;
  }
  return operations;
}

// One key stands for one loop nest, which is that of a fixed build: the open one may have guards or
// copies that only other sizes need. A key that is refused is no reason to fail a build, though.
Workload AtSample(const Workload& open, const Dims& sample, const WorkloadKey& key) try {
  return Rebuild(key);
} catch (const UserError&) {
  Workload fixed = WithSizes(open, ToShape(sample));
  fixed.key = ToString(key);
  return fixed;
}

std::optional<Task> FixedTask(Node node, const Task& open, const Dims& sample) {
  const Bindings sizes = Bind(open.workload.sizes, ToShape(sample));
  const std::optional<std::vector<Operation>> operations = OperationsAt(node, sizes);
  if (!operations) return std::nullopt;
  node.operations = *operations;
  for (Values* values : {&node.outputs, &node.inputs}) {
    for (ValueRef& value : *values) {
      value = std::make_shared<Value>(*value);
      value->shape = Substitute(value->shape, sizes);
      value->strides = CanonicalStrides(*value);
      value->strides = Substitute(value->strides, sizes);
    }
  }
  Workload fixed = AtSample(open.workload, sample, KeyOf(node));
  for (size_t index = 0; index <= node.inputs.size(); ++index)
    fixed.operands[index].alignment = open.workload.operands[index].alignment;
  return Task{std::move(fixed), open.uses};
}

void Sample(const Node& node, const std::vector<Bindings>& runs, Task& task) {
  Workload& workload = task.workload;
  if (workload.sizes.empty() || !workload.samples.empty()) return;
  std::map<int64_t, Dims> by_bulk;
  for (const Bindings& run : runs) {
    const std::optional<Dims> sizes = AsDims(Substitute(workload.sizes, run));
    if (sizes && IsWorthASample(WithSizes(workload, ToShape(*sizes))))
      by_bulk[*AsInteger(Substitute(BulkOf(workload), run))] = *sizes;
  }
  for (const auto& [bulk, sizes] : by_bulk) workload.samples.push_back(sizes);
  // Only `tune compile` keeps a cache, so no record could have the key of a write to it.
  if (node.Is("keep")) return;
  for (const Dims& sizes : workload.samples) {
    if (std::optional<Task> fixed = FixedTask(node, task, sizes))
      task.samples.push_back(std::move(*fixed));
  }
}

// Follows the runs at the samples' sizes through a graph, as far as no data decides.
void Follow(const Graph& graph, std::vector<Bindings> runs, std::vector<Task>& tasks) {
  const auto except_where = [&](const Expr& condition, int64_t value) {
    std::vector<Bindings> others = runs;
    std::erase_if(
        others, [&](const Bindings& run) { return IsInteger(Substitute(condition, run), value); });
    return others;
  };
  for (const Node& node : graph.nodes) {
    if (node.Is<kind::Require>()) runs = except_where(node.sizes[0], 0);
    if (node.Is<kind::Size>()) {
      for (Bindings& run : runs) run.emplace_back(node.found[0], Substitute(node.sizes[0], run));
    }
    if (node.Is<kind::Compute>()) Sample(node, runs, tasks[node.compute().task]);
    if (node.Is<kind::Loop>()) Follow(node.bodies()[0], runs, tasks);
    if (node.Is<kind::If>()) {
      for (const int branch : {0, 1})
        Follow(node.bodies()[branch], except_where(node.sizes[0], branch), tasks);
    }
  }
}

}  // namespace

void TakeSamples(Model& model) {
  if (!model.open.empty()) Follow(model.graph, SamplesOf(model.open), model.tasks);
}

}  // namespace tunesmith
