#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/workload/stage.h"
#include "runtime/plan.h"
#include "runtime/routines.h"
#include "support/tensor.h"

namespace tunesmith {

struct Value;
using ValueRef = std::shared_ptr<Value>;
using Values = std::vector<ValueRef>;

struct Sequence;

// A tensor of the model.
struct Value {
  DType dtype = DType::kF32;
  Shape shape;
  std::optional<Tensor> constant;

  // What else is known while a model is imported.
  Exprs elements;  // Of a small tensor, in terms of sizes. Undefined where unknown, or else empty.
  std::optional<Tensor> example;  // What the user's file gives for a small input.
  ValueRef narrow;     // The 16-bit floats that this holds as float32. Stages read those.
  ValueRef unrounded;  // The float32 result that these 16-bit floats store. Operators read that.
  ValueRef unpadded;   // If this is that tensor with zeros around it, starting at `padding`.
  Dims padding;
  std::shared_ptr<const Sequence> sequence;  // If this is no tensor. It never reaches a node.

  // Where its elements are: row-major in memory of its own, until a pass says otherwise.
  Exprs strides;
  ValueRef owner;  // The value whose memory this one is a part of.
  Expr offset = 0;
  ValueRef extends;  // A stack that this one starts with, and whose memory it goes on in.
};

ValueRef NewValue(DType dtype, Shape shape);
ValueRef NewConstant(Tensor tensor);

// An element in row-major order, or an undefined expression if only a run can tell.
Expr KnownElement(const Value& value, int64_t position);

// The value that owns the memory of `value`, which may be itself.
inline const ValueRef& OwnerOf(const ValueRef& value) {
  return value->owner ? value->owner : value;
}

bool IsRowMajor(const Value& value);

// What a node does, in words that do not depend on the opset. Keys are made of these, so a name
// with its attributes and the types of its arguments must fix the meaning for good.
struct Operation {
  struct Argument {
    bool is_result;  // Of an earlier operation in the node. Otherwise one of the node's inputs.
    int index;
  };

  std::string name;
  std::string attributes;
  std::vector<Argument> arguments;
};

struct Graph;

struct Node {
  enum class Kind : uint8_t {
    kStages,
    kElementwise,  // One stage that reads its inputs where it writes, but for broadcasting.
    kView,         // One stage that reads its first input at indices linear in its own.
    // The rest have no stages.
    kReshape,  // The same elements in the same row-major order.
    kRoutine,  // A call into the runtime.
    kAppend,   // Its first input, which is a stack, and then any others as further items.
    kSize,     // Finds its one size.
    kRequire,  // Fails the run unless its first size is true. The others go into the message.
    kIf,       // Runs the first body if its one size is true, and otherwise the second.
    kLoop,     // See ops/control.h. Its sizes are the limit and the first condition.
  };
  enum class Layout : uint8_t { kLikeInput, kRowMajor, kChannelsLast };

  Kind kind = Kind::kStages;
  std::string origin;                 // The model's node that this one came from, for messages.
  std::vector<Operation> operations;  // More than one after fusion.
  Values inputs;
  Values outputs;

  // Stages number their operands in the order output, inputs, temporaries.
  Values temporaries;
  std::vector<Stage> stages;

  Layout layout = Layout::kLikeInput;  // That the output prefers.
  int channel_axis = 1;
  // How many of an element-wise node's first inputs can carry rounding error without its growing
  // out of bounds, as it would through a comparison or a divisor.
  int smooth_inputs = 0;

  // For the plan.
  Exprs sizes;
  Exprs found;  // The variables that it gives values to. A loop's first counts its iterations.
  runtime::Routine routine{};
  std::string message;
  std::vector<Graph> bodies;  // Each takes the node's inputs, and gives its outputs.
  int carried = 0;  // How many of a loop's first inputs and outputs pass between iterations.
  int task = -1;    // Of a node with stages, once the model's have been extracted.
  int runs = 1;     // How often the loops around it run it, as far as can be told.

  const ValueRef& output() const { return outputs.front(); }
  bool Is(std::string_view name) const {
    return operations.size() == 1 && operations[0].name == name;
  }
};

struct Port {
  std::string name;
  ValueRef value;
};

struct Graph {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Node> nodes;  // Each after those that it reads from.
  Expr proceed;             // In a loop's body: whether another iteration may follow.
};

// The size variables that a node mentions and does not find itself, in its bodies too.
Exprs SizesUsedBy(const Node& node);

// Calls `visit` with a graph and every body within it, the innermost first.
void ForEachGraph(Graph& graph, const std::function<void(Graph&)>& visit);

std::string ToString(const Graph& graph);

// Reports a bug unless every value and size is made before it is used, and all stages are sound.
void Verify(const Graph& graph);

}  // namespace tunesmith
