#pragma once

#include <string>
#include <vector>

#include "compiler/graph/builder.h"
#include "support/files.h"

namespace onnx {
class GraphProto;
}

namespace tunesmith {

class Functions;

// Puts the name of a thing in front of a refusal that arises within it.
template <typename Action>
auto Concerning(const std::string& thing, Action action) {
  try {
    return action();
  } catch (const UserError& error) {
    if (error.status() != Status::kRefused) throw;
    Refuse("{}: {}", thing, error.what());
  }
}

struct SweepSource {
  onnx::GraphProto& graph;  // Loses its weights.
  Functions& functions;
  const Path& path;
  int64_t opset;
};

// Builds every node of a model's graph in one pass, with functions inlined, and returns its
// outputs. `inputs` are those without an initializer.
//
// A node that is refused adds its message to `blockers`. The sweep goes on with those that do not
// depend on it, or on an unsupported operator, and its result is then of no use.
Values Sweep(const SweepSource& source, GraphBuilder& builder, const Values& inputs,
             std::vector<std::string>& blockers);

}  // namespace tunesmith
