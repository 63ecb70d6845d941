#include "compiler/library/plan_model.h"

#include <unordered_map>

#include "compiler/library/arena.h"
#include "compiler/library/plan_writer.h"

namespace tunesmith {
namespace {

using runtime::Address;
using runtime::Buffer;
using runtime::Step;

class Planner {
 public:
  Planner(const Model& model, const std::vector<PlacedKernel>& kernels,
          const PlaceWeights& place_weights)
      : model_(model), kernels_(kernels), place_weights_(place_weights) {}

  std::string Run(const Target& target, const std::string& signature) && {
    const Graph& graph = model_.graph;
    for (const Node& node : graph.nodes) {
      for (const ValueRef& input : node.inputs) ++memory_[OwnerOf(input).get()].reads_left;
    }
    for (const Port& output : graph.outputs) ++memory_[OwnerOf(output.value).get()].reads_left;
    for (const Port& input : graph.inputs)
      memory_[input.value.get()].buffer = writer_.AddBuffer({Buffer::Kind::kInput});

    for (size_t index = 0; index < graph.nodes.size(); ++index)
      AddNode(graph.nodes[index], model_.task_of_node[index]);

    const std::vector<runtime::Port> inputs = MakePorts(graph.inputs);
    const std::vector<runtime::Port> outputs = MakePorts(graph.outputs);
    return std::move(writer_).Finish(
        {.isa = target.isa, .threads = target.threads, .arena_bytes = arena_.size()}, signature,
        inputs, outputs);
  }

 private:
  struct Memory {
    int64_t buffer = -1;
    int64_t arena_offset = -1;
    int reads_left = 0;
  };

  void Allocate(Memory& memory, const Expr& bytes) {
    if (const std::optional<int64_t> fixed = AsInteger(bytes)) {
      memory.arena_offset = arena_.Allocate(*fixed);
      memory.buffer = writer_.AddBuffer({Buffer::Kind::kArena, memory.arena_offset});
    } else {
      memory.buffer = writer_.AddBuffer({Buffer::Kind::kSizedAtRunTime});
      writer_.AddStep(Step::Kind::kAllocate, memory.buffer, {}, {writer_.RegisterFor(bytes)});
    }
  }

  void Release(const Memory& memory) {
    if (memory.arena_offset >= 0) arena_.Release(memory.arena_offset);
  }

  // Allocates the memory of a value on its first mention.
  Address AddressOf(const ValueRef& value) {
    const Value& owner = *OwnerOf(value);
    Memory& memory = memory_[&owner];
    if (memory.buffer < 0 && owner.constant) memory.buffer = AddWeights(*owner.constant, -1, 0);
    if (memory.buffer < 0) Allocate(memory, Product(owner.shape) * SizeOf(owner.dtype));
    return {memory.buffer, writer_.RegisterFor(value->offset * SizeOf(value->dtype))};
  }

  int64_t AddWeights(const Tensor& constant, int task, int operand) {
    return writer_.AddBuffer({Buffer::Kind::kWeights, place_weights_(constant, task, operand)});
  }

  void AddNode(const Node& node, int task) {
    std::vector<Address> addresses;
    for (const ValueRef& output : node.outputs) addresses.push_back(AddressOf(output));
    for (const ValueRef& input : node.inputs) {
      const auto operand = static_cast<int>(addresses.size());
      addresses.push_back(input->constant ? Address{AddWeights(*input->constant, task, operand),
                                                    writer_.RegisterFor(0)}
                                          : AddressOf(input));
    }
    if (task < 0) {
      AddRoutine(node, addresses);
    } else {
      Memory scratch;
      Allocate(scratch, kernels_[task].scratch_bytes);
      addresses.push_back({scratch.buffer, writer_.RegisterFor(0)});
      const Workload& workload = model_.tasks[task].workload;
      writer_.AddStep(Step::Kind::kKernel, kernels_[task].entry, addresses,
                      writer_.RegistersFor(workload.sizes),
                      fmt::format("{} {}", FlopsOf(workload), workload.key));
      Release(scratch);
    }
    for (const ValueRef& input : node.inputs) {
      if (Memory& memory = memory_[OwnerOf(input).get()]; --memory.reads_left == 0) Release(memory);
    }
  }

  void AddRoutine(const Node& node, const std::vector<Address>& addresses) {
    Exprs sizes;
    for (const ValueRef& input : node.inputs) {
      sizes.emplace_back(input->shape.size());
      sizes.insert(sizes.end(), input->shape.begin(), input->shape.end());
    }
    sizes.push_back(node.found_size);
    writer_.AddStep(Step::Kind::kRoutine, static_cast<int64_t>(node.routine), addresses,
                    writer_.RegistersFor(sizes), "0 " + node.operations[0].name);
  }

  std::vector<runtime::Port> MakePorts(const std::vector<Port>& ports) {
    std::vector<runtime::Port> made;
    made.reserve(ports.size());
    for (const auto& [name, value] : ports)
      made.push_back(writer_.MakePort(name, value->dtype, value->shape, AddressOf(value)));
    return made;
  }

  const Model& model_;
  const std::vector<PlacedKernel>& kernels_;
  const PlaceWeights& place_weights_;
  PlanWriter writer_;
  Arena arena_;
  std::unordered_map<const Value*, Memory> memory_;  // By owner.
};

}  // namespace

std::string PlanModel(const Model& model, const Target& target,
                      const std::vector<PlacedKernel>& kernels, const PlaceWeights& place_weights,
                      const std::string& signature) {
  return Planner(model, kernels, place_weights).Run(target, signature);
}

}  // namespace tunesmith
