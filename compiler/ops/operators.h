#pragma once

#include <span>
#include <string_view>

#include "compiler/ops/call.h"

namespace tunesmith {

// Null if the operator of ONNX's default domain with this name is not supported.
const Operator* FindOperator(std::string_view name);

// Each family's file lists its own.
std::span<const Operator> ActivationOperators();
std::span<const Operator> ArithmeticOperators();
std::span<const Operator> ConstantOperators();
std::span<const Operator> ConvolutionOperators();
std::span<const Operator> IndexingOperators();
std::span<const Operator> MatrixOperators();
std::span<const Operator> NormalizationOperators();
std::span<const Operator> PoolingOperators();
std::span<const Operator> ReductionOperators();
std::span<const Operator> ResizeOperators();
std::span<const Operator> ViewOperators();

}  // namespace tunesmith
