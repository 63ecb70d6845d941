#include "compiler/ops/operators.h"

namespace tunesmith {
namespace {

constexpr std::span<const Operator> (*kFamilies[])() = {
    ActivationOperators, ArithmeticOperators, ConstantOperators,      ConvolutionOperators,
    IndexingOperators,   MatrixOperators,     NormalizationOperators, PoolingOperators,
    ReductionOperators,  ResizeOperators,     ViewOperators,
};

}  // namespace

const Operator* FindOperator(std::string_view name) {
  for (const auto family : kFamilies) {
    for (const Operator& known : family()) {
      if (known.name == name) return &known;
    }
  }
  return nullptr;
}

}  // namespace tunesmith
