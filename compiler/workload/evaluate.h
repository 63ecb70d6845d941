#pragma once

#include <vector>

#include "compiler/workload/workload.h"
#include "support/tensor.h"

namespace tunesmith {

// Interprets a workload of fixed size, with float sums in float64. Each input holds the span of
// its operand. The result holds the span of the output, as a flat tensor.
Tensor Evaluate(const Workload& workload, const std::vector<Tensor>& inputs);

// Between tensors and constant expressions, in row-major order.
Expr ElementOf(const Tensor& tensor, int64_t position);
Tensor TensorOf(DType dtype, Dims dims, const Exprs& constants);

}  // namespace tunesmith
