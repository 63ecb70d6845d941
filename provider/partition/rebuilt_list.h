#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tunesmith::partition {

// A tensor of sizes that a part makes for itself, and does not take. That rests on what the model
// declares and on the options, which ONNX Runtime holds no run to. So each run compares the two.
struct RebuiltList {
  struct Size {
    std::string input;  // The one of the part's that has it, or empty if it is fixed.
    int64_t number;     // Its axis there, or else the size itself.
  };

  std::string name;
  std::vector<int64_t> shape;
  std::vector<Size> sizes;
};

}  // namespace tunesmith::partition
