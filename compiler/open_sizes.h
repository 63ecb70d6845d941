#pragma once

#include <string>
#include <vector>

#include "compiler/graph/graph.h"

namespace tunesmith {

// A dimension of a model's inputs that each call gives.
struct OpenSize {
  Expr size;         // A variable, or a sum of the others.
  std::string name;  // The model's, if it has one.
  // Where to be fast. All the open sizes of a model have equally many, which go together.
  Dims samples;
  int64_t usual = 1;     // For a run on made-up inputs.
  bool guessed = false;  // Those come from its role, and not from the user.
  Expr follows;          // If given, they come from that sum of the others.
};
using OpenSizes = std::vector<OpenSize>;

// The values of all the variables, for each of the samples.
std::vector<Bindings> SamplesOf(const OpenSizes& open);

// With each open dimension at its usual size.
Dims UsualDims(const Shape& shape, const OpenSizes& open);

// With the open dimensions at each of the samples.
std::vector<Dims> SampleDims(const Shape& shape, const OpenSizes& open);

// Null if the dimension is fixed, or comes about in another way.
const OpenSize* FindOpenSize(const Expr& dim, const OpenSizes& open);

// The flags that would fix the open sizes at their usual values, and those that would ask for their
// samples.
std::string FlagsThatFix(const std::vector<Port>& inputs, const OpenSizes& open);
std::string FlagsForSamples(const std::vector<Port>& inputs, const OpenSizes& open);

}  // namespace tunesmith
