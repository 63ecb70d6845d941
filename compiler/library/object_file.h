#pragma once

#include <cstdint>
#include <string_view>

#include "support/files.h"
#include "support/target.h"

namespace tunesmith {

// Writes the ELF object that holds a model: the symbols tunesmith_weights, tunesmith_code and
// tunesmith_plan, each a section of its own. Weights stream straight into the file.
class ObjectFile {
 public:
  ObjectFile(const Path& path, Isa isa);

  // Returns the offset of these bytes among the weights.
  int64_t AddWeights(std::string_view bytes);

  void Finish(std::string_view code, std::string_view plan);

 private:
  int64_t AppendAligned(std::string_view bytes, int64_t alignment);

  PendingFile file_;
  Isa isa_;
};

// Kernels address their constants relative to the start of a page, on Arm.
constexpr int64_t kCodeAlignment = 4096;

}  // namespace tunesmith
