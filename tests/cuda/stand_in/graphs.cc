// The driver's calls for graphs. It has none for capturing a stream, which the runtime must not do.

#include <algorithm>
#include <list>

#include "runtime/cuda/driver.h"
#include "tests/cuda/stand_in/machine.h"

namespace stand_in {
namespace {

using tunesmith::runtime::Driver;

struct Node {
  Work work;
  const char* counter;
  std::vector<const Node*> dependencies;
};

using Graph = std::list<Node>;

// The latest node that is free to run goes first, so that a missing dependency shows.
Graph InOrder(const Graph& graph) {
  Graph ordered;
  std::vector<const Node*> done;
  const auto is_done = [&](const Node* node) { return std::ranges::count(done, node) > 0; };
  const std::function<void(const Node*)> visit = [&](const Node* node) {
    if (is_done(node)) return;
    std::ranges::for_each(node->dependencies, visit);
    done.push_back(node);
    ordered.push_back({node->work, node->counter});
  };
  for (auto node = graph.rbegin(); node != graph.rend(); ++node) visit(&*node);
  return ordered;
}

// A node is what `call` would put on a stream, and has to pass the same checks. It is counted only
// when its graph is launched.
Status AddNode(const Node** node, Graph& graph, const Node* const* dependencies, size_t count,
               const char* counter, const std::function<Status(Stream*)>& call) {
  Stream aside{Contexts().empty() ? nullptr : Contexts().back()};
  if (const Status status = call(&aside); status != kSuccess) return status;
  *node = &graph.emplace_back(aside.queue.front(), counter,
                              std::vector(dependencies, dependencies + count));
  return WithMachine([&](Machine& machine) {
    --machine.counts[counter];
    return kSuccess;
  });
}

}  // namespace

extern "C" {

Status cuLaunchKernel(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                      Stream*, void**, void**);
Status cuMemcpyDtoDAsync_v2(Driver::Pointer, Driver::Pointer, size_t, Stream*);

Status cuGraphCreate(Graph** graph, unsigned flags) {
  return flags != 0 ? kInvalidValue : Create<Graph>(graph, [](Device&) { return Graph(); });
}

Status cuGraphAddKernelNode_v2(const Node** node, Graph* graph, const Node* const* dependencies,
                               size_t count, const Driver::KernelNode* kernel) {
  return AddNode(node, *graph, dependencies, count, "kernel launches", [&](Stream* stream) {
    const auto& [blocks, blocks_y, blocks_z] = kernel->blocks;
    const auto& [threads, threads_y, threads_z] = kernel->threads;
    return cuLaunchKernel(kernel->function, blocks, blocks_y, blocks_z, threads, threads_y,
                          threads_z, kernel->shared_bytes, stream, kernel->parameters,
                          kernel->extra);
  });
}

// Only for one row, within the device.
Status cuGraphAddMemcpyNode(const Node** node, Graph* graph, const Node* const* dependencies,
                            size_t count, const Driver::CopyNode* copy, Device* context) {
  for (const Driver::CopyNode::Side& side : {copy->from, copy->to}) {
    if (side.memory_type != Driver::kDeviceMemory || side.pitch < copy->width) return kInvalidValue;
  }
  if (copy->width == 0 || copy->height != 1 || copy->depth != 1) return kInvalidValue;
  if (Contexts().empty() || context != Contexts().back()) return kInvalidContext;
  return AddNode(node, *graph, dependencies, count, "device copies", [&](Stream* stream) {
    return cuMemcpyDtoDAsync_v2(copy->to.address, copy->from.address, copy->width, stream);
  });
}

Status cuGraphInstantiateWithFlags(Graph** instance, Graph* graph, unsigned long long) {
  return Create<Graph>(instance, [&](Device&) { return InOrder(*graph); });
}

Status cuGraphLaunch(Graph* instance, Stream* stream) {
  return WithContext([&](Device& device) {
    ++TheMachine().counts["graph launches"];
    for (const Node& node : *instance) {
      ++TheMachine().counts[node.counter];
      if (const Status status = Enqueue(device, stream, node.work); status != kSuccess)
        return status;
    }
    return kSuccess;
  });
}

Status cuGraphDestroy(Graph* graph) { return Destroy(graph); }
Status cuGraphExecDestroy(Graph* instance) { return Destroy(instance); }

}  // extern "C"

}  // namespace stand_in
