#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/graph/graph.h"

namespace tunesmith {

// Who reads the memory of each value, itself or through a view.
class Readers {
 public:
  static constexpr int kCaller = -1;  // Reads the graph's outputs.

  explicit Readers(const Graph& graph) {
    for (int index = 0; index < graph.nodes.size(); ++index) {
      for (const ValueRef& input : graph.nodes[index].inputs) Add(input, index);
    }
    for (const Port& output : graph.outputs) Add(output.value, kCaller);
  }

  struct Uses {
    std::vector<int> nodes;  // In order, once for each input that reads it.
    bool viewed = false;
  };

  const Uses& Of(const ValueRef& value) { return uses_[value.get()]; }

 private:
  void Add(const ValueRef& value, int node) {
    Uses& uses = uses_[OwnerOf(value).get()];
    uses.nodes.push_back(node);
    uses.viewed |= value->owner != nullptr;
  }

  std::unordered_map<const Value*, Uses> uses_;
};

}  // namespace tunesmith
