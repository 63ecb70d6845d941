#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "compiler/graph/graph.h"

namespace tunesmith {

// What is assumed of a value that a loop carries. Assumptions only ever get weaker, but for the
// step from kUnknown to kFixed, which each takes at most once.
struct Assumption {
  enum class Kind : uint8_t { kUnknown, kFixed, kChanging };

  Kind kind = Kind::kUnknown;
  std::vector<bool> open;  // The axes whose size changes.
  // How many items a sequence gains in every iteration. 0 if there is no such number.
  std::optional<int64_t> growth;
};

// What building a part of a model has shown. A loop builds its body several times. If each loop
// within had to find all this out anew, every level would double the work.
struct Lessons {
  std::vector<Assumption> carried;
  std::map<size_t, ValueRef> empty_stacks;  // For the carried lists that start empty.
  bool may_unroll = true;

  std::map<const void*, Lessons> within;  // By the node or the graph.
};

}  // namespace tunesmith
