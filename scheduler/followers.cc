#include "scheduler/followers.h"

#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace tunesmith {
namespace {

// Where data and control can go in a model. A kernel's followers are the first kernels on each way.
class Flow {
 public:
  explicit Flow(const Model& model) : model_(model) { AddGraph(model.graph, nullptr); }

  Followers Trace() const {
    Followers followers;
    for (const auto& [kernel, key] : kernels_) {
      std::set<std::string>& found = followers[key];
      std::unordered_set<Place> seen;
      for (std::vector<Place> open = {kernel}; !open.empty();) {
        const auto [first, last] = ways_.equal_range(open.back());
        open.pop_back();
        for (auto way = first; way != last; ++way) {
          const Place next = way->second;
          if (!seen.insert(next).second) continue;
          if (kernels_.contains(next)) {
            found.insert(kernels_.at(next));
          } else {
            open.push_back(next);
          }
        }
      }
      found.erase(key);
    }
    return followers;
  }

 private:
  using Place = const void*;  // A node, or the value that owns some memory.

  static Place MemoryOf(const ValueRef& value) { return OwnerOf(value).get(); }

  void AddGraph(const Graph& graph, Place after) {
    for (const Node& node : graph.nodes) {
      const Place next = &node == &graph.nodes.back() ? after : &node + 1;
      ways_.emplace(&node, next);
      if (node.Is<kind::Compute>()) AddKernel(node);
      for (const Graph& body : node.bodies()) AddBody(node, body, next);
    }
  }

  void AddKernel(const Node& node) {
    kernels_[&node] = model_.tasks[node.compute().task].workload.key;
    for (const ValueRef& input : node.inputs) ways_.emplace(MemoryOf(input), &node);
    for (const ValueRef& output : node.outputs) ways_.emplace(&node, MemoryOf(output));
  }

  void AddBody(const Node& node, const Graph& body, Place next) {
    const bool repeats = node.Is<kind::Loop>();
    if (!body.nodes.empty()) ways_.emplace(&node, &body.nodes.front());
    AddGraph(body, repeats ? &node : next);
    for (size_t index = 0; index < body.inputs.size(); ++index)
      ways_.emplace(MemoryOf(node.inputs[index]), MemoryOf(body.inputs[index].value));
    for (int index = 0; index < std::ssize(body.outputs); ++index) {
      const Place result = MemoryOf(body.outputs[index].value);
      ways_.emplace(result, MemoryOf(node.outputs[index]));
      if (index < node.carried()) ways_.emplace(result, MemoryOf(body.inputs[index].value));
    }
  }

  const Model& model_;
  std::unordered_multimap<Place, Place> ways_;
  std::unordered_map<Place, std::string> kernels_;
};

}  // namespace

Followers FollowersIn(const Model& model) { return Flow(model).Trace(); }

}  // namespace tunesmith
