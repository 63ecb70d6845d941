#include "compiler/library/plan_model.h"

#include <algorithm>

#include "compiler/expr/size.h"
#include "compiler/library/cache_plan.h"
#include "compiler/library/input_sizes.h"
#include "compiler/library/memory_plan.h"

namespace tunesmith {
namespace {

using runtime::Address;
using runtime::Buffer;
using runtime::Step;

// Binds those of `variables` that `node` finds to the matching `sizes`.
Bindings FoundAmong(const Node& node, const Exprs& variables, const Exprs& sizes) {
  Bindings found = Bind(variables, sizes);
  std::erase_if(found, [&](const auto& pair) {
    return std::ranges::count(node.found, pair.first.get(), &Expr::get) == 0;
  });
  return found;
}

class Planner {
 public:
  Planner(const Model& model, const PlacedKernels& kernels, const PlaceWeights& place_weights)
      : model_(model),
        kernels_(kernels.all),
        routine_kernels_(kernels.of_routines),
        place_weights_(place_weights),
        memory_(writer_),
        caches_(StartCaches()),
        inputs_(model, writer_, memory_) {}

  std::string Run(const Target& target, const std::string& signature) && {
    const Graph& graph = model_.graph;
    for (CachePlan& cache : caches_) cache.MakeRoom();
    AddGraph(graph);
    const std::vector<runtime::Port> outputs = MakePorts(graph.outputs);
    for (CachePlan& cache : caches_) cache.Commit();
    std::vector<int64_t> entries(kernels_.size());
    std::ranges::transform(kernels_, entries.begin(), &PlacedKernel::entry);
    CpuFeatures features = 0;
    for (const PlacedKernel& kernel : kernels_) features |= kernel.features;
    return std::move(writer_).Finish({.isa = target.isa,
                                      .features = features,
                                      .sm = target.gpu ? target.gpu->sm : 0,
                                      .threads = target.threads,
                                      .weight_bytes = weight_bytes_,
                                      .arena_bytes = memory_.arena_bytes()},
                                     signature, entries, inputs_.ports(), outputs);
  }

 private:
  std::vector<CachePlan> StartCaches() {
    std::vector<CachePlan> plans;
    for (const Cache& cache : model_.caches) plans.emplace_back(cache, writer_, memory_);
    return plans;
  }

  void AddGraph(const Graph& graph) {
    memory_.CountReads(graph);
    for (const Node& node : graph.nodes) {
      AddNode(node);
      for (const ValueRef& input : node.inputs) memory_.FinishRead(input);
      for (const ValueRef& output : node.outputs) memory_.ReleaseIfUnread(output);
    }
  }

  void AddNode(const Node& node) {
    if (node.Is<kind::Routine>()) return AddRoutine(node);
    if (node.Is<kind::Append>()) return AddAppend(node);
    if (node.Is<kind::Size>()) {
      inputs_.Derive(node.found[0], node.sizes[0]);
      return writer_.Assign(Bind(node.found, node.sizes));
    }
    if (node.Is<kind::Require>()) return AddRequire(node);
    if (node.Is<kind::If>()) return AddIf(node);
    if (node.Is<kind::Loop>()) return AddLoop(node);
    AddKernel(node);
  }

  int64_t AddWeights(const Tensor& constant, int task, int operand) {
    const auto [offset, bytes] = place_weights_(constant, task, operand);
    weight_bytes_ = std::max(weight_bytes_, offset + bytes);
    return writer_.AddBuffer({Buffer::Kind::kWeights, offset});
  }

  // A constant that is read through a view, or by no kernel, is stored as it is.
  const ValueRef& Placed(const ValueRef& value) {
    const ValueRef& owner = OwnerOf(value);
    if (owner->constant && !memory_.IsPlaced(owner))
      memory_.Place(owner, AddWeights(*owner->constant, -1, 0));
    return value;
  }

  std::vector<Address> Arguments(const Node& node, int task) {
    std::vector<Address> addresses;
    for (const ValueRef& output : node.outputs) addresses.push_back(memory_.AddressOf(output));
    for (const ValueRef& input : node.inputs) {
      const auto operand = static_cast<int>(addresses.size());
      addresses.push_back(input->constant ? Address{AddWeights(*input->constant, task, operand),
                                                    writer_.RegisterFor(0)}
                                          : memory_.AddressOf(Placed(input)));
    }
    return addresses;
  }

  void AddRoutine(const Node& node) {
    const std::string label = "0 0 " + node.operations[0].name;
    if (const auto kernel = routine_kernels_.find(&node); kernel != routine_kernels_.end())
      return CallKernel(kernel->second, Arguments(node, -1), SizesUsedBy(node), label);
    Exprs sizes = node.sizes;
    for (const Values* values : {&node.outputs, &node.inputs}) {
      for (const ValueRef& value : *values) sizes.push_back(BytesOf(*value));
    }
    writer_.AddStep({.kind = Step::Kind::kRoutine,
                     .what = static_cast<int64_t>(node.As<kind::Routine>().routine),
                     .addresses = Arguments(node, -1),
                     .sizes = sizes,
                     .results = node.found,
                     .label = label,
                     .outputs = std::ssize(node.outputs)});
  }

  void AddKernel(const Node& node) {
    const int task = node.compute().task;
    const Workload& workload = model_.tasks[task].workload;
    CallKernel(task, Arguments(node, task), workload.sizes,
               fmt::format("{} {} {}", FlopsOf(workload) * node.runs, BytesOf(workload) * node.runs,
                           workload.key));
  }

  void CallKernel(int kernel, std::vector<Address> addresses, const Exprs& sizes,
                  const std::string& label) {
    const MemoryPlan::Block scratch = memory_.Allocate(kernels_[kernel].scratch_bytes);
    addresses.push_back({scratch.buffer, writer_.RegisterFor(0)});
    writer_.AddStep({Step::Kind::kKernel, kernel, addresses, sizes, {}, label});
    memory_.Release(scratch);
  }

  // One that has an input tests that report, as in runtime/requirement.h.
  void AddRequire(const Node& node) {
    const std::string& message = node.As<kind::Require>().message;
    if (node.inputs.empty()) return Require(node, node.sizes, message);
    writer_.AddStep({.kind = Step::Kind::kRequire,
                     .what = AsInteger(node.inputs[0]->shape[0]).value(),
                     .addresses = Arguments(node, -1),
                     .sizes = node.sizes,
                     .message = node.origin + ": " + message});
  }

  void Require(const Node& node, const Exprs& sizes, const std::string& message) {
    writer_.AddStep({.kind = Step::Kind::kRequire,
                     .sizes = sizes,
                     .message = node.origin + ": " + message + inputs_.Blame(sizes[0])});
  }

  void Copy(const ValueRef& from, const ValueRef& to, const Expr& bytes_further = 0) {
    writer_.AddStep({Step::Kind::kCopy,
                     0,
                     {memory_.AddressOf(to, bytes_further), memory_.AddressOf(Placed(from))},
                     {BytesOf(*from)}});
  }

  // Copies a value to an output of `node`. Returns what that makes of the output's dimensions.
  Bindings Deliver(const Node& node, const ValueRef& value, const ValueRef& output) {
    if (!memory_.HaveOneBuffer(value, output)) {
      memory_.Resize(output, BytesOf(*value));
      Copy(value, output);
    }
    return FoundAmong(node, output->shape, value->shape);
  }

  void AddAppend(const Node& node) {
    const ValueRef& stack = node.inputs[0];
    memory_.Reserve(node.output());
    if (node.inputs.size() == 1) return;
    memory_.Resize(node.output(), BytesOf(*node.output()), node.output()->extends != nullptr);
    if (!node.output()->extends) Copy(stack, node.output());
    Copy(node.inputs[1], node.output(), BytesOf(*stack));
  }

  // The same for one more item of a stack that a loop builds.
  Bindings Push(const Node& loop, const ValueRef& item, const ValueRef& stack) {
    const Expr& iteration = loop.found[0];
    Bindings dims = FoundAmong(loop, {stack->shape.begin() + 1, stack->shape.end()}, item->shape);
    for (const auto& [earlier, now] : dims) {
      Require(loop, {Or(Equal(iteration, 0), Equal(earlier, now)), earlier, now},
              fmt::format("cannot stack results that differ in size: {0} and {0}",
                          runtime::kNumberMark));
    }
    memory_.Resize(stack, (iteration + 1) * BytesOf(*item), true);
    Copy(item, stack, iteration * BytesOf(*item));
    return dims;
  }

  void AddBody(const Node& node, const Graph& body, Bindings updates) {
    for (size_t index = 0; index < body.inputs.size(); ++index) {
      memory_.Share(body.inputs[index].value,
                    Placed(index < node.carried() ? node.outputs[index] : node.inputs[index]));
    }
    AddGraph(body);
    // A body's outputs have memory of their own, or that of a stack which is in its place already.
    // So none is overwritten before it is read.
    for (size_t index = 0; index < body.outputs.size(); ++index) {
      const ValueRef& result = body.outputs[index].value;
      const bool stacked = node.Is<kind::Loop>() && index >= node.carried();
      updates = std::move(updates) + (stacked ? Push(node, result, node.outputs[index])
                                              : Deliver(node, result, node.outputs[index]));
      memory_.FinishRead(result);
    }
    writer_.Assign(updates);
  }

  void AddIf(const Node& node) {
    for (const ValueRef& output : node.outputs) memory_.Reserve(output);
    writer_.If(
        node.sizes[0], [&] { AddBody(node, node.bodies()[0], {}); },
        [&] { AddBody(node, node.bodies()[1], {}); });
  }

  // A carried value lives in the loop's output all along.
  void AddLoop(const Node& node) {
    const Expr& iteration = node.found[0];
    const Expr proceed = Variable("proceed_" + iteration->name, {DType::kBool});
    writer_.Assign(Bind(node.found, Exprs(node.found.size(), 0)));
    Bindings start = {{proceed, node.sizes[1]}};
    for (size_t index = 0; index < node.outputs.size(); ++index) {
      memory_.Reserve(node.outputs[index]);
      if (index < node.carried()) {
        start = std::move(start) + Deliver(node, node.inputs[index], node.outputs[index]);
      } else {
        memory_.Resize(node.outputs[index], 0);
      }
    }
    writer_.Assign(start);
    const Graph& body = node.bodies()[0];
    writer_.While(And(proceed, Less(iteration, node.sizes[0])), [&] {
      AddBody(node, body, {{iteration, iteration + 1}, {proceed, body.proceed}});
    });
  }

  std::vector<runtime::Port> MakePorts(const std::vector<Port>& ports) {
    std::vector<runtime::Port> made;
    made.reserve(ports.size());
    for (const auto& [name, value] : ports)
      made.push_back(writer_.MakePort(name, value->dtype, value->shape, memory_.AddressOf(value)));
    return made;
  }

  const Model& model_;
  const std::vector<PlacedKernel>& kernels_;
  const std::unordered_map<const Node*, int>& routine_kernels_;
  const PlaceWeights& place_weights_;
  PlanWriter writer_;
  MemoryPlan memory_;
  std::vector<CachePlan> caches_;
  InputSizes inputs_;
  int64_t weight_bytes_ = 0;
};

}  // namespace

std::string PlanModel(const Model& model, const Target& target, const PlacedKernels& kernels,
                      const PlaceWeights& place_weights, const std::string& signature) {
  return Planner(model, kernels, place_weights).Run(target, signature);
}

}  // namespace tunesmith
