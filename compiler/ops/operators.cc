#include "compiler/ops/operators.h"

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
};

}  // namespace

const Operator* FindOperator(std::string_view name) {
  for (const OperatorFamily& family : kFamilies) {
    for (const Operator& known : family.operators()) {
      if (known.name == name) return &known;
    }
  }
  return nullptr;
}

std::span<const OperatorFamily> OperatorFamilies() { return kFamilies; }

}  // namespace tunesmith
