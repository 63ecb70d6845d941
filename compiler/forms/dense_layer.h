#pragma once

#include "compiler/forms/contraction.h"

namespace tunesmith {

// A dense layer's depth is a multiple of this.
constexpr int64_t kDenseBlock = 32;
constexpr int64_t kLeastDenseRows = 16;

// A contraction of float32 that is one large matrix product, with constant weights and with each
// row of the input in one piece. Only its rows may be open.
std::optional<Contraction> MatchDenseLayer(const Workload& workload);

}  // namespace tunesmith
