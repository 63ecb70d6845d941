#include "compiler/ops/operators.h"

#include <algorithm>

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

std::vector<std::string_view> OperatorNames() {
  std::vector<std::string_view> names;
  for (const auto family : kFamilies) {
    for (const Operator& known : family()) names.push_back(known.name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace tunesmith
