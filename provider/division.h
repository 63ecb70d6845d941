#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "provider/onnxruntime.h"
#include "provider/options.h"
#include "provider/partition/rebuilt_list.h"

namespace tunesmith::provider {

// What `tune partition` says of a graph. So the compiler alone decides what is supported.
struct Division {
  struct Part {
    std::vector<Ort::ConstNode> nodes;
    std::vector<std::string> inputs;
    std::vector<partition::RebuiltList> rebuilt;
    std::string model;
    std::map<std::string, std::string_view> files;
    Flags sizes;
  };

  std::vector<Part> parts;
  std::vector<std::string> left;  // Each node that no provider has, and why.
};

// Runs `tune` only for a graph that the cache has not seen. The result is valid as long as the
// graph.
Division Divide(Ort::ConstGraph graph, const Options& options, int release);

}  // namespace tunesmith::provider
