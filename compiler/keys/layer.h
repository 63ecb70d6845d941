#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/ops/call.h"
#include "compiler/pipeline.h"

namespace tunesmith {

// A product or a convolution, and what follows it.
struct Layer {
  bool is_convolution = false;
  Dims input;
  Dims weights;
  bool transposed = false;  // A matrix of weights has a row for each output.
  Attributes attributes;    // Of Conv.
  // A float, int8 for a quantised layer, or int4 for floats by weights in blocks.
  DType dtype = DType::kF32;
  std::vector<std::string> epilogue;  // Some of EpilogueWords.
  Numerics numerics;
};

std::vector<std::string> EpilogueWords();

// Makes a model of it that is like the inside of a larger one, with the real operators and passes.
std::string KeyOf(const Layer& layer, Passes passes);

}  // namespace tunesmith
