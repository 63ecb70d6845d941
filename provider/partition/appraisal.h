#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/onnx/input_shapes.h"
#include "support/files.h"

namespace onnx {
class ModelProto;
}

namespace tunesmith::partition {

// What the compiler makes of each node of a model's graph, if another engine runs those that it
// refuses.
struct Appraisal {
  struct Node {
    std::vector<std::string> reads;  // Its inputs, and what its graphs take from outside.
    std::vector<std::string> makes;  // Those of its outputs that are read.
    std::optional<std::string> refusal;
    double work = 0;  // The points of its loops.
    bool is_random = false;
  };

  std::vector<Node> nodes;  // In the file's order.
  std::vector<int> order;   // Each after those that it reads from.

  // All whose type and rank are known, even if a refused node makes them.
  std::map<std::string, ValueRef> values;
  // The sizes at which to be fast, as far as no data decides them.
  std::vector<Bindings> samples;

  // At the last sample, or else a guess.
  double CountOf(const Shape& shape) const;
};

// Imports the nodes one by one, so that their own definitions say what is supported. The outputs
// of a refused node are what the model declares them to be. External data is never read: the result
// holds for any weights, and so depends on the model's file alone.
Appraisal Appraise(const onnx::ModelProto& model, const Path& path, ShapeRequest request);

// A model with the same opsets and functions, and no graph.
onnx::ModelProto WithoutGraph(const onnx::ModelProto& model);

}  // namespace tunesmith::partition
