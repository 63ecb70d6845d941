#pragma once

#include <charconv>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "compiler/graph/definition.h"
#include "compiler/ops/shape_rules.h"

// The operations that kernels are made of. Each has one definition, which serves the operators of a
// model and the text of a key alike.

namespace tunesmith {

// From its digits, since a float that went through a double would be rounded twice.
template <std::floating_point T>
std::optional<T> AsNumber(const Literal& literal) {
  const std::string text = ToString(literal);
  T number = 0;
  const std::errc error = std::from_chars(text.data(), text.data() + text.size(), number).ec;
  return error == std::errc() ? std::optional(number) : std::nullopt;
}

// What is wanted of an operation's result, where its inputs and attributes leave that open.
struct Wanted {
  Shape shape;
  bool is_half = false;  // An operation that only moves 16-bit floats is not to widen them.
};

// One use of an operation, as its definition sees it. It may come from anybody's key, so every
// accessor refuses what is missing or of the wrong kind.
class Invocation {
 public:
  Invocation(GraphBuilder& builder, std::string_view called, Values arguments,
             OpAttributes attributes, Wanted result)
      : graph(builder),
        name(called),
        inputs(std::move(arguments)),
        given(std::move(attributes)),
        wanted(std::move(result)) {}

  GraphBuilder& graph;
  const std::string name;
  const Values inputs;
  const OpAttributes given;
  const Wanted wanted;

  const ValueRef& Input(size_t index) const;
  const ValueRef& Input(size_t index, int rank) const;
  const ValueRef& FloatInput(size_t index) const;
  const ValueRef& IndexInput(size_t index) const;  // Of int64.
  const Shape& WantedShape(int rank) const;

  // The node gets the attributes that have been read, in that order.
  bool Flag(std::string_view attribute);
  bool Bool(std::string_view attribute);
  int64_t Int(std::string_view attribute);
  int64_t Size(std::string_view attribute, int64_t least = 0);  // At most kMaxElements.
  Dims Ints(std::string_view attribute);
  float Float(std::string_view attribute);
  double Real(std::string_view attribute);
  DType Type(std::string_view attribute);
  DType Type(std::string_view attribute, DType usual);  // The usual one is left out.
  int Axis(std::string_view attribute, int rank);
  AxisSet Axes(int rank);
  std::string Choice(std::string_view attribute, const std::vector<std::string>& choices);
  // The first of these flags that is there.
  std::string OneOf(const std::vector<std::string>& flags);

  // Its node, which takes so many inputs.
  Definition Define(size_t input_count) const;
  // The same for a formula of inputs that broadcast together. See ops::Elementwise.
  ValueRef Elementwise(size_t input_count, int smooth_inputs,
                       const std::function<Expr(const Exprs& elements)>& formula) const;
  void ExpectInputs(size_t count) const;

 private:
  const Literal& Item(std::string_view attribute) const;
  template <typename T>
  T Noted(std::string_view attribute, T value);

  OpAttributes read_;
};

// The definition of an operation. It adds one node, which has that name and those inputs.
//
// Operators reach it through ops::Invoke. Where an attribute may be a size that only a run can
// tell, they call a function instead, and this reads the attributes and calls the same.
struct Primitive {
  std::string_view name;
  ValueRef (*define)(Invocation& op);
};

using Primitives = std::map<std::string_view, Primitive>;
const Primitives& AllPrimitives();

// Each family's file lists its own.
std::span<const Primitive> ActivationPrimitives();
std::span<const Primitive> ArithmeticPrimitives();
std::span<const Primitive> AttentionPrimitives();
std::span<const Primitive> BasicPrimitives();
std::span<const Primitive> CodedPrimitives();
std::span<const Primitive> ConstantPrimitives();
std::span<const Primitive> ConvolutionPrimitives();
std::span<const Primitive> FeaturePrimitives();
std::span<const Primitive> ForestPrimitives();
std::span<const Primitive> GatherPrimitives();
std::span<const Primitive> GroupQueryPrimitives();
std::span<const Primitive> LogicPrimitives();
std::span<const Primitive> MatrixPrimitives();
std::span<const Primitive> PoolingPrimitives();
std::span<const Primitive> PositionPrimitives();
std::span<const Primitive> QuantizationPrimitives();
std::span<const Primitive> RandomPrimitives();
std::span<const Primitive> RearrangingPrimitives();
std::span<const Primitive> RecurrentPrimitives();
std::span<const Primitive> ReductionPrimitives();
std::span<const Primitive> ResizePrimitives();
std::span<const Primitive> SamplingPrimitives();
std::span<const Primitive> ScatterPrimitives();
std::span<const Primitive> StatisticPrimitives();
std::span<const Primitive> TrigonometryPrimitives();

namespace ops {

ValueRef Invoke(GraphBuilder& graph, std::string_view name, Values inputs,
                OpAttributes attributes = {}, Wanted wanted = {});

}  // namespace ops
}  // namespace tunesmith
