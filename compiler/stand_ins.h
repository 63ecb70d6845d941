#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/pipeline.h"

namespace tunesmith {

// Some of a model's inputs, in their order.
using SomeInputs = std::vector<std::optional<Tensor>>;

// What can go to a machine that is not trusted with a model's data.
struct StandIn {
  Model model;
  SomeInputs fixed_inputs;  // The code was compiled for these, and runs on no others.
};

// A model with the same kernels, in which seeded values stand for every constant. They keep only
// what it takes for the run to be like a real one:
//
//   floats    whether their signs differ, and their typical size to three binary digits
//   integers  the least and the greatest, so that indices stay valid. Past 2^20, three digits
//
// `inputs` are those that the model was imported with, if any.
StandIn StandInFor(const Model& model, const std::optional<std::vector<Tensor>>& inputs,
                   uint64_t seed);

}  // namespace tunesmith
