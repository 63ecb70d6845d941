#pragma once

#include <span>

#include "compiler/cpu/emit_expr.h"

namespace tunesmith {

// A dot product of the emitted `args`, by the instruction that a kernel may use for it, or else in
// plain arithmetic.
llvm::Value* EmitDot(llvm::IRBuilder<>& builder, FeatureUse& features, const Expr& dot,
                     std::span<llvm::Value* const> args);

}  // namespace tunesmith
