#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "compiler/expr/expr.h"
#include "support/operation.h"

// The element-wise part of a recurrent layer's step.

namespace tunesmith {

struct GateFunction {
  std::string_view name;
  Expr (*formula)(const Expr& x, float alpha, float beta);
  std::optional<float> alpha;  // If it takes one. It starts as the default.
  std::optional<float> beta;
};

const GateFunction* FindGateFunction(std::string_view name);  // In lower case. Null if unknown.

struct Gating {
  std::vector<GateFunction> functions;
  std::optional<float> clip;
  bool couples = false;  // An LSTM's input and forget gates.

  OpAttributes Attributes() const;
};

}  // namespace tunesmith
