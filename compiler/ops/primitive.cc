#include "compiler/ops/primitive.h"

#include <algorithm>

#include "compiler/ops/basic.h"
#include "support/text.h"

namespace tunesmith {
namespace {

constexpr std::span<const Primitive> (*kFamilies[])() = {
    ActivationPrimitives,   ArithmeticPrimitives,  AttentionPrimitives,   BasicPrimitives,
    CodedPrimitives,        ConstantPrimitives,    ConvolutionPrimitives, FeaturePrimitives,
    ForestPrimitives,       GatherPrimitives,      GroupQueryPrimitives,  LogicPrimitives,
    MatrixPrimitives,       PoolingPrimitives,     PositionPrimitives,    QuantizationPrimitives,
    RandomPrimitives,       RearrangingPrimitives, RecurrentPrimitives,   ReductionPrimitives,
    ResizePrimitives,       SamplingPrimitives,    ScatterPrimitives,     StatisticPrimitives,
    TrigonometryPrimitives,
};

[[noreturn]] void RefuseAttribute(std::string_view attribute, std::string_view kind) {
  Refuse("its attribute {} must be {}", attribute, kind);
}

template <typename T>
T NumberIn(const Literal& item, std::string_view attribute) {
  const std::optional<T> number = AsNumber<T>(item);
  if (!number) RefuseAttribute(attribute, "a number");
  return *number;
}

}  // namespace

const ValueRef& Invocation::Input(size_t index) const {
  if (index >= inputs.size()) Refuse("input {} is missing", index);
  return inputs[index];
}

const ValueRef& Invocation::Input(size_t index, int rank) const {
  ExpectRank(Input(index), rank);
  return inputs[index];
}

const ValueRef& Invocation::FloatInput(size_t index) const {
  if (!IsFloat(Input(index)->dtype))
    Refuse("input {} is {}, and must be a float", index, Name(inputs[index]->dtype));
  return inputs[index];
}

const ValueRef& Invocation::IndexInput(size_t index) const {
  if (Input(index)->dtype != DType::kI64)
    Refuse("input {} is {}, and must be int64", index, Name(inputs[index]->dtype));
  return inputs[index];
}

const Shape& Invocation::WantedShape(int rank) const {
  if (wanted.shape.size() != rank)
    Refuse("its result {} must have {}", ToString(wanted.shape), Count(rank, "dimension"));
  return wanted.shape;
}

const Literal& Invocation::Item(std::string_view attribute) const {
  const OpAttribute* found = given.Find(attribute);
  if (found == nullptr || found->items.size() != 1) RefuseAttribute(attribute, "given once");
  return found->items[0];
}

template <typename T>
T Invocation::Noted(std::string_view attribute, T value) {
  read_.Add({attribute, value});
  return value;
}

bool Invocation::Flag(std::string_view attribute) {
  read_.Add(tunesmith::Flag(attribute, given.Has(attribute)));
  return given.Has(attribute);
}

bool Invocation::Bool(std::string_view attribute) {
  const bool* truth = std::get_if<bool>(&Item(attribute));
  if (truth == nullptr) RefuseAttribute(attribute, "true or false");
  return Noted(attribute, *truth);
}

int64_t Invocation::Int(std::string_view attribute) {
  const int64_t* integer = std::get_if<int64_t>(&Item(attribute));
  if (integer == nullptr) RefuseAttribute(attribute, "an integer");
  return Noted(attribute, *integer);
}

int64_t Invocation::Size(std::string_view attribute, int64_t least) {
  const int64_t size = Int(attribute);
  if (size < least || size > kMaxElements)
    RefuseAttribute(attribute, fmt::format("from {} to 2^40", least));
  return size;
}

Dims Invocation::Ints(std::string_view attribute) {
  const std::optional<Dims> list = given.Integers(attribute);
  if (!list) RefuseAttribute(attribute, "a list of integers");
  return Noted(attribute, *list);
}

float Invocation::Float(std::string_view attribute) {
  return Noted(attribute, NumberIn<float>(Item(attribute), attribute));
}

double Invocation::Real(std::string_view attribute) {
  return Noted(attribute, NumberIn<double>(Item(attribute), attribute));
}

DType Invocation::Type(std::string_view attribute) {
  const std::optional<DType> dtype = DTypeWithShortName(ToString(Item(attribute)));
  if (!dtype) RefuseAttribute(attribute, "an element type");
  return Noted(attribute, *dtype);
}

DType Invocation::Type(std::string_view attribute, DType usual) {
  return !given.Has(attribute) || Item(attribute) == ToLiteral(usual) ? usual : Type(attribute);
}

int Invocation::Axis(std::string_view attribute, int rank) {
  return NormalizeAxis(Size(attribute), rank);
}

AxisSet Invocation::Axes(int rank) {
  const std::optional<Dims> list = given.Integers("axes");
  if (!list) RefuseAttribute("axes", "a list of integers");
  AxisSet axes = ToAxisSet(*list, rank);
  Noted("axes", Listed(axes));
  return axes;
}

std::string Invocation::Choice(std::string_view attribute,
                               const std::vector<std::string>& choices) {
  const std::string word = ToString(Item(attribute));
  if (std::ranges::count(choices, word) == 0)
    RefuseAttribute(attribute, "one of " + Join(choices, ", "));
  return Noted(attribute, word);
}

std::string Invocation::OneOf(const std::vector<std::string>& flags) {
  for (const std::string& flag : flags) {
    if (Flag(flag)) return flag;
  }
  Refuse("it needs one of the attributes {}", Join(flags, ", "));
}

void Invocation::ExpectInputs(size_t count) const {
  if (inputs.size() != count)
    Refuse("it has {}, and takes {}", Count(std::ssize(inputs), "input"), count);
}

Definition Invocation::Define(size_t input_count) const {
  ExpectInputs(input_count);
  return {graph, name, read_, inputs};
}

ValueRef Invocation::Elementwise(size_t input_count, int smooth_inputs,
                                 const std::function<Expr(const Exprs&)>& formula) const {
  ExpectInputs(input_count);
  return ops::Elementwise(graph, name, read_, inputs, smooth_inputs, formula);
}

const Primitives& AllPrimitives() {
  static const Primitives kAll = [] {
    Primitives all;
    for (const auto family : kFamilies) {
      for (const Primitive& primitive : family())
        Check(all.emplace(primitive.name, primitive).second, "an operation is defined twice");
    }
    return all;
  }();
  return kAll;
}

ValueRef ops::Invoke(GraphBuilder& graph, std::string_view name, Values inputs,
                     OpAttributes attributes, Wanted wanted) {
  Invocation op(graph, name, std::move(inputs), std::move(attributes), std::move(wanted));
  return AllPrimitives().at(name).define(op);
}

}  // namespace tunesmith
