#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tunesmith {

// The tensor names that TensorFlow's converter asks for, which a GraphDef does not mark.
struct GraphEnds {
  std::vector<std::string> inputs;   // Its placeholders.
  std::vector<std::string> outputs;  // What is computed and never read.
};

// Nothing if `bytes` are not a GraphDef.
std::optional<GraphEnds> FindGraphEnds(std::string_view bytes);

}  // namespace tunesmith
