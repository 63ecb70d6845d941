#include "compiler/ops/operators.h"

#include "compiler/ops/domains.h"

namespace tunesmith {
namespace {

constexpr OperatorFamily kFamilies[] = {
    {"Arithmetic", ArithmeticOperators},
    {"Comparison and logic", LogicOperators},
    {"Trigonometry", TrigonometryOperators},
    {"Activation", ActivationOperators},
    {"Constant", ConstantOperators},
    {"View", ViewOperators},
    {"Rearranging", RearrangingOperators},
    {"Gather", GatherOperators},
    {"Scatter", ScatterOperators},
    {"Selection", SelectionOperators},
    {"Reduction", ReductionOperators},
    {"Normalisation", NormalizationOperators},
    {"Matrix", MatrixOperators},
    {"Einsum", EinsumOperators},
    {"Attention", AttentionOperators},
    {"Convolution", ConvolutionOperators},
    {"Pooling", PoolingOperators},
    {"Resizing", ResizeOperators},
    {"Sampling", SamplingOperators},
    {"Recurrent", RecurrentOperators},
    {"Control flow", ControlFlowOperators},
    {"Sequence and optional", SequenceOperators},
    {"Quantisation", QuantizationOperators},
    {"Integer product", IntegerProductOperators},
    {"Signal", SignalOperators},
    {"Loss", LossOperators},
    {"Random", RandomOperators},
    {"Blocked weight", BlockedWeightOperators, kMicrosoftDomain},
    {"Fused", FusedOperators, kMicrosoftDomain},
    {"Normalisation", FusedNormalizationOperators, kMicrosoftDomain},
    {"Attention", FusedAttentionOperators, kMicrosoftDomain},
    {"Grouped attention", GroupQueryOperators, kMicrosoftDomain},
    {"Position", PositionOperators, kMicrosoftDomain},
    {"Quantisation", QLinearOperators, kMicrosoftDomain},
    {"Quantised product", QuantizedProductOperators, kMicrosoftDomain},
    {"Feature", FeatureOperators, kMlDomain},
    {"Predictor", PredictorOperators, kMlDomain},
};

}  // namespace

const Operator* FindOperator(std::string_view name, std::string_view domain) {
  for (const OperatorFamily& family : kFamilies) {
    if (family.domain != domain) continue;
    for (const Operator& known : family.operators()) {
      if (known.name == name) return &known;
    }
  }
  return nullptr;
}

std::span<const OperatorFamily> OperatorFamilies() { return kFamilies; }

ValueRef ops::Standard(GraphBuilder& graph, std::string_view name, Values inputs,
                       Attributes attributes) {
  return Call(graph, kOpsetOfOtherDomains, std::move(inputs), {true}, std::move(attributes))
      .Apply(*FindOperator(name))[0];
}

ValueRef ops::StandardWithAttributesOf(Call& call, std::string_view name, Values inputs) {
  return call.Delegate(*FindOperator(name), std::move(inputs))[0];
}

}  // namespace tunesmith
