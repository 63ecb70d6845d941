#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/graph/builder.h"
#include "compiler/graph/refusals.h"
#include "support/files.h"

namespace onnx {
class GraphProto;
class TensorProto;
}  // namespace onnx

namespace tunesmith {

class Functions;

// A model that can be swept any number of times.
struct SweepSource {
  onnx::GraphProto& graph;
  Functions& functions;
  const Path& path;
  std::optional<int64_t> opset;
  std::unordered_map<const onnx::TensorProto*, Tensor> weights;  // Those taken out of the graph.
};

struct Swept {
  Values outputs;  // Of no use if either list below has anything in it.

  // Why nodes were refused. The sweep goes on with those that depend neither on them, nor on an
  // unsupported operator.
  std::vector<std::string> blockers;
  // Whether a blocker says that no run can succeed on such inputs, and not just that Tunesmith
  // cannot compile one.
  bool misfits = false;
  // Inputs with an example. Were they constants, a node would have what it needs at compile time.
  Values inputs_to_fix;

  bool reads_shapes = false;  // Whether any node turns a shape into data or into a rank.
};

// Builds every node of a model's graph in one pass, with functions inlined. `inputs` are those
// without an initializer.
Swept Sweep(SweepSource& source, GraphBuilder& builder, const Values& inputs);

}  // namespace tunesmith
