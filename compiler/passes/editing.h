#pragma once

#include <string>
#include <vector>

#include "compiler/graph/graph.h"

// Edits to a graph that several passes make.

namespace tunesmith {

template <typename T>
void EraseAt(std::vector<T>& items, size_t index) {
  items.erase(items.begin() + static_cast<ptrdiff_t>(index));
}

// Writes the elements of `from` wherever the strides of `to` put them.
inline Node CopyNode(const std::string& name, const ValueRef& from, const ValueRef& to,
                     const std::string& origin) {
  const Stage stage = Map(from->shape, [&](const Exprs& at) { return Read(1, from->dtype, at); });
  return {.kind = kind::Compute{.stages = {stage}, .layout = Layout::kGiven},
          .origin = origin,
          .operations = {OperationOn(1, name)},
          .inputs = {from},
          .outputs = {to}};
}

}  // namespace tunesmith
