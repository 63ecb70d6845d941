#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/onnx/size_wish.h"
#include "compiler/open_sizes.h"

namespace tunesmith {

// What it means to give more than one for a first dimension that the model fixes at one.
enum class LeadingSize : uint8_t {
  kUnsaid,     // Per sample, unless the graph takes the whole input and means something else by it.
  kPerSample,  // A run for each, with the results joined.
  kWholeInput,  // One run.
};

// What the user has said about the shapes of a model's inputs.
struct ShapeRequest {
  std::map<std::string, ShapeWish> by_input;  // An empty name stands for the only input.
  std::map<std::string, SizeWish> by_dimension;
  std::optional<std::vector<Tensor>> files;  // One for each input, in order.
  LeadingSize leading_size = LeadingSize::kUnsaid;
  // If it is meant for several models, a name that this one lacks is no error, and is put here.
  std::set<std::string>* lacked = nullptr;
};

// An input as the model states it.
struct DeclaredInput {
  struct Dimension {
    std::optional<int64_t> size;
    std::string name;
  };

  std::string name;
  DType dtype = DType::kF32;
  std::optional<std::vector<Dimension>> shape;  // Missing when even the rank is open.
};

struct BoundShapes {
  std::vector<Shape> shapes;  // Of each input.
  OpenSizes open;
};

// Dimensions of one name have one size. An input with no rank is an error that shows the flag to
// add.
BoundShapes BindShapes(const std::vector<DeclaredInput>& inputs, const ShapeRequest& request);

// For each input, whether it is a batch of what the model takes one at a time: its first dimension
// is fixed at one, but given as more.
std::vector<bool> FindBatchedInputs(const std::vector<DeclaredInput>& inputs,
                                    const std::vector<Shape>& shapes);

}  // namespace tunesmith
