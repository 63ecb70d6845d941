#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "compiler/workload/stage.h"
#include "runtime/plan.h"
#include "runtime/routines.h"
#include "support/operation.h"
#include "support/tensor.h"

namespace tunesmith {

struct Value;
using ValueRef = std::shared_ptr<Value>;
using Values = std::vector<ValueRef>;

struct ImportFacts;

// A tensor of the model.
struct Value {
  DType dtype = DType::kF32;
  Shape shape;
  std::optional<Tensor> constant;
  int64_t bound = 0;  // As an operand's. An attribute of each reader has to put it in the key.
  std::shared_ptr<ImportFacts> facts;  // See facts.h. Null once the model is imported.

  // Where its elements are: row-major in memory of its own, until a pass says otherwise.
  Exprs strides;
  ValueRef owner;  // The value whose memory this one is a part of.
  Expr offset = 0;
  ValueRef extends;  // A stack that this one starts with, and whose memory it goes on in.
};

ValueRef NewValue(DType dtype, Shape shape);
ValueRef NewConstant(Tensor tensor);

// The value that owns the memory of `value`, which may be itself.
inline const ValueRef& OwnerOf(const ValueRef& value) {
  return value->owner ? value->owner : value;
}

bool IsRowMajor(const Value& value);

// Lets a size be an item of an attribute.
Literal ToLiteral(const Expr& size);

enum class Layout : uint8_t { kLikeInput, kRowMajor, kChannelsLast, kGiven };

struct Graph;

// The kinds of node, each with the fields that only it has.
namespace kind {

// The work of one kernel.
struct Compute {
  enum class Form : uint8_t {
    kAny,
    kElementwise,  // One stage that reads its inputs where it writes, but for broadcasting.
    kView,         // One stage that reads its first input at indices linear in its own.
  };

  // They number their operands in the order output, inputs, temporaries.
  std::vector<Stage> stages;
  Values temporaries;
  Axes steps;  // As in a workload.
  Form form = Form::kAny;
  // How many of an element-wise node's first inputs can carry rounding error without its growing
  // out of bounds, as it would through a comparison or a divisor.
  int smooth_inputs = 0;
  Layout layout = Layout::kLikeInput;  // That the output prefers.
  int channel_axis = 1;
  int task = -1;  // Once the model's have been extracted.
};

// The same elements in the same row-major order.
struct Reshape {};

// A call into the runtime.
struct Routine {
  runtime::Routine routine;
};

// Its first input, which is a stack, and then any others as further items.
struct Append {};

// Finds its one size.
struct Size {};

// Fails the run unless its first size is true. The others go into the message. One with an input
// tests that instead, as the report of runtime/requirement.h.
struct Require {
  std::string message;
};

// Runs the first body if its one size is true, and otherwise the second.
struct If {
  std::vector<Graph> bodies;
};

// See ops/control.h. Its sizes are the limit and the first condition, and the first size that it
// finds counts its iterations.
struct Loop {
  std::vector<Graph> bodies;  // Just one.
  int carried = 0;            // How many of its first inputs and outputs pass between iterations.
  // It is a recurrent layer with bounded gates, which runs to its limit and forgets its rounding
  // errors. Any other loop may magnify them, so that no check could judge it as one kernel.
  bool is_stable = false;
};

}  // namespace kind

struct Node {
  std::variant<kind::Compute, kind::Reshape, kind::Routine, kind::Append, kind::Size, kind::Require,
               kind::If, kind::Loop>
      kind;
  std::string origin;                 // The model's node that this one came from, for messages.
  std::vector<Operation> operations;  // More than one after fusion.
  Values inputs;
  Values outputs;
  Exprs sizes;   // Those that it takes, as its kind says.
  Exprs found;   // The variables that it gives values to.
  int runs = 1;  // How often the loops around it run it, as far as can be told.

  const ValueRef& output() const { return outputs.front(); }

  template <typename Kind>
  bool Is() const {
    return std::holds_alternative<Kind>(kind);
  }
  bool Is(kind::Compute::Form form) const { return Is<kind::Compute>() && compute().form == form; }
  bool Is(std::string_view name) const {
    return operations.size() == 1 && operations[0].name == name;
  }

  // It must be of that kind.
  template <typename Kind>
  const Kind& As() const {
    return std::get<Kind>(kind);
  }
  const kind::Compute& compute() const { return std::get<kind::Compute>(kind); }
  kind::Compute& compute() { return std::get<kind::Compute>(kind); }

  // For walks over nodes of any kind. Those that have none give none.
  std::span<const Stage> stages() const;
  std::span<const Graph> bodies() const;  // Each takes the node's inputs, and gives its outputs.
  std::span<Graph> bodies();
  int carried() const { return Is<kind::Loop>() ? As<kind::Loop>().carried : 0; }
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

// Its outputs, inputs and temporaries, as its stages number them.
Values OperandsOf(const Node& node);

// The size variables that a node mentions and does not find itself, in its bodies too.
Exprs SizesUsedBy(const Node& node);

// Calls `visit` with a graph and every body within it, the innermost first.
void ForEachGraph(Graph& graph, const std::function<void(Graph&)>& visit);

std::string ToString(const Graph& graph);

// Reports a bug unless every value and size is made before it is used, and all stages are sound.
void Verify(const Graph& graph);

}  // namespace tunesmith
