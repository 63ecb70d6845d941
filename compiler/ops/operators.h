#pragma once

#include <span>
#include <string_view>

#include "compiler/ops/call.h"

namespace tunesmith {

// Null if the operator is not supported. ONNX's default domain is the empty one.
const Operator* FindOperator(std::string_view name, std::string_view domain = "");

struct OperatorFamily {
  std::string_view title;
  std::span<const Operator> (*operators)();
  std::string_view domain;
};
std::span<const OperatorFamily> OperatorFamilies();

// Each family's file lists its own. Those of other domains are in domains.h.
std::span<const Operator> ActivationOperators();
std::span<const Operator> ArithmeticOperators();
std::span<const Operator> AttentionOperators();
std::span<const Operator> ConstantOperators();
std::span<const Operator> ControlFlowOperators();
std::span<const Operator> ConvolutionOperators();
std::span<const Operator> EinsumOperators();
std::span<const Operator> GatherOperators();
std::span<const Operator> IntegerProductOperators();
std::span<const Operator> LogicOperators();
std::span<const Operator> LossOperators();
std::span<const Operator> MatrixOperators();
std::span<const Operator> NormalizationOperators();
std::span<const Operator> PoolingOperators();
std::span<const Operator> QuantizationOperators();
std::span<const Operator> RandomOperators();
std::span<const Operator> RearrangingOperators();
std::span<const Operator> RecurrentOperators();
std::span<const Operator> ReductionOperators();
std::span<const Operator> ResizeOperators();
std::span<const Operator> SamplingOperators();
std::span<const Operator> ScatterOperators();
std::span<const Operator> SelectionOperators();
std::span<const Operator> SequenceOperators();
std::span<const Operator> SignalOperators();
std::span<const Operator> TrigonometryOperators();
std::span<const Operator> ViewOperators();

}  // namespace tunesmith
