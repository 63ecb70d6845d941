#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/expr/index_facts.h"

// How CUDA C++ spells types, constants and scalar operations.

namespace tunesmith {

// The definitions that the spellings rely on: prelude.cuh, embedded by the build.
std::string_view CudaPrelude();

// A 16-bit float travels as its bits, and a bool is a byte in memory.
std::string_view TypeName(DType dtype);
std::string_view StoredTypeName(DType dtype);

// A 64-bit integer is an `int` wherever its range allows, which halves its cost on a GPU.
std::string_view TypeName(DType dtype, const IndexFacts& facts);

// What PTX calls the type of a factor of a tensor core or a dot product.
std::string_view PtxFactorName(DType dtype);

std::string BufferName(int buffer);

std::string SpellConstant(const Expr& constant);

// An element-wise operation on scalars. `args` are names or constants.
std::string SpellOperation(const Expr& e, const std::vector<std::string>& args,
                           IndexAnalysis& indices);

}  // namespace tunesmith
