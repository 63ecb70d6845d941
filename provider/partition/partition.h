#pragma once

#include <string>
#include <vector>

#include "provider/partition/part_model.h"

// The half of the provider that needs the compiler, and so runs in `tune`.

namespace tunesmith::partition {

struct LeftNode {
  int index;
  std::string description;
  std::string reason;
};

struct Partition {
  std::vector<std::pair<Part, PartModel>> parts;
  std::vector<LeftNode> left;  // Those that are refused come first.
};

// Divides a model into the parts that Tunesmith compiles, and the nodes that it leaves.
Partition PartitionModel(const Path& path, const ShapeRequest& request);

}  // namespace tunesmith::partition
