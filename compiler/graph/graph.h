#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/workload/stage.h"
#include "runtime/plan.h"
#include "support/tensor.h"

namespace tunesmith {

struct Value;
using ValueRef = std::shared_ptr<Value>;
using Values = std::vector<ValueRef>;

// A tensor of the model.
struct Value {
  DType dtype = DType::kF32;
  Shape shape;
  std::optional<Tensor> constant;

  // Where its elements are: row-major in memory of its own, until a pass says otherwise.
  Exprs strides;
  ValueRef owner;  // The value whose memory this one is a part of.
  Expr offset = 0;
};

ValueRef NewValue(DType dtype, Shape shape);
ValueRef NewConstant(Tensor tensor);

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

struct Node {
  enum class Kind : uint8_t {
    kStages,
    kElementwise,  // One stage that reads its inputs where it writes, but for broadcasting.
    kView,         // One stage that reads its first input at indices linear in its own.
    kReshape,      // No stages: the same elements in the same row-major order.
    kRoutine,      // No stages: a call into the runtime.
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

  runtime::Routine routine{};
  Expr found_size;  // The variable that a routine gives a value to.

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
};

std::string ToString(const Graph& graph);

// Reports a bug unless every value is written before it is read, and every node's stages are sound.
void Verify(const Graph& graph);

}  // namespace tunesmith
