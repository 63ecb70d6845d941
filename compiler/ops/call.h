#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <variant>

#include "compiler/graph/builder.h"

namespace tunesmith {

struct Lessons;

// A graph that lies within a node. It can be built any number of times.
struct Subgraph {
  size_t inputs;
  size_t outputs;
  bool uses_sequences;
  std::function<Values(GraphBuilder&, const Values& arguments)> build;
  Lessons* lessons;

  void ExpectArity(size_t input_count, size_t output_count) const;
};

// The kinds that no operator here reads are kept as the monostate.
using Attribute = std::variant<std::monostate, int64_t, float, std::string, Dims,
                               std::vector<float>, std::vector<std::string>, Tensor, Subgraph>;
using Attributes = std::map<std::string, Attribute>;

class Call;

// An operator's whole definition: it reads the attributes of any opset, checks the shapes, and
// builds the nodes that compute its outputs.
struct Operator {
  std::string_view name;
  Values (*define)(Call& call);
  std::string_view limits;  // For the manual.
};

// One node of a model, as its operator's definition sees it. Every accessor refuses what is
// missing or of the wrong kind.
class Call {
 public:
  Call(GraphBuilder& builder, int64_t version, Values inputs, std::vector<bool> wanted_outputs,
       Attributes attributes)
      : graph(builder),
        opset(version),
        inputs_(std::move(inputs)),
        wanted_outputs_(std::move(wanted_outputs)),
        attributes_(std::move(attributes)) {}

  GraphBuilder& graph;
  const int64_t opset;
  // The outputs that the node does not leave out with an empty name, whether or not they are read.
  int64_t named_outputs = 1;

  // Definitions see 16-bit floats as float32. The first `typed_outputs` that are float32 get back
  // the type of input `typed_like`.
  size_t typed_like = 0;
  size_t typed_outputs = SIZE_MAX;

  Values Apply(const Operator& op);
  // Applies another operator to other inputs, with this node's attributes.
  Values Delegate(const Operator& op, Values inputs);

  ValueRef Input(size_t index);
  ValueRef FloatInput(size_t index);
  ValueRef OptionalInput(size_t index);  // Null if left out.
  Values AllInputs();
  ValueRef StoredInput(size_t index) const;  // With 16-bit floats as they are.
  ValueRef AnyInput(size_t index) const;     // May be a sequence, or null.

  // An input that must be known at compile time. One of the model's own is fixed to the value in
  // the user's file, and checked when the model runs.
  Tensor ConstantInput(size_t index);
  Dims IntegerInput(size_t index);

  // Integers that may depend on the data.
  Expr SizeInput(size_t index);
  Exprs SizesInput(size_t index);
  Shape ShapeInput(size_t index);

  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return wanted_outputs_.size(); }
  bool Wants(size_t output) const { return output < output_count() && wanted_outputs_[output]; }

  template <typename T>
  std::optional<T> Find(const std::string& name) {
    const auto found = attributes_.find(name);
    if (found == attributes_.end()) return std::nullopt;
    if (!std::holds_alternative<T>(found->second)) RefuseAttribute(name, "has the wrong type");
    Ignore(name);
    return std::get<T>(found->second);
  }
  template <typename T>
  T Required(const std::string& name) {
    std::optional<T> value = Find<T>(name);
    if (!value) RefuseAttribute(name, "is missing");
    return *std::move(value);
  }
  int64_t Int(const std::string& name, int64_t usual) {
    return Find<int64_t>(name).value_or(usual);
  }
  bool Flag(const std::string& name, bool usual = false) { return Int(name, usual ? 1 : 0) != 0; }
  float Float(const std::string& name, float usual) { return Find<float>(name).value_or(usual); }
  // A string attribute that must be one of `choices`. The first is the default.
  std::string Choice(const std::string& name, const std::vector<std::string>& choices);

  // A list that was an attribute before opset `since`, and is an input from then on.
  std::optional<Dims> Integers(const std::string& name, int64_t since, size_t input);
  std::optional<Exprs> Sizes(const std::string& name, int64_t since, size_t input);

  // Accepts an attribute that has no effect on inference.
  void Ignore(const std::string& name) { read_.insert(name); }

  // An attribute that the definition did not read could change the result, so it is refused.
  void RefuseUnreadAttributes() const;
  // The same for inputs. Outside ONNX's default domain, operators gain them with no new version.
  void RefuseUnreadInputs() const;

 private:
  [[noreturn]] static void RefuseAttribute(const std::string& name, std::string_view problem);
  bool HasMovedInput(const std::string& name, int64_t since, size_t input) const;

  Values inputs_;
  std::vector<bool> wanted_outputs_;
  Attributes attributes_;
  std::map<size_t, ValueRef> widened_;
  std::set<std::string> read_;
  mutable std::set<size_t> read_inputs_;
};

// Has a run fail unless an input of the model, which messages call `what`, equals its example.
void RequireExample(GraphBuilder& graph, const ValueRef& input, std::string_view what);

// The element type with ONNX's number `code`.
DType OnnxType(int64_t code);
int OnnxCode(DType dtype);

}  // namespace tunesmith
