#pragma once

#include <optional>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/onnx/input_shapes.h"
#include "support/files.h"

namespace tunesmith {

struct ImportedModel {
  Graph graph;
  OpenSizes open;

  // A model that fixes its batch at one is imported for one sample, whatever batch was asked for.
  Expr samples = 1;
  std::vector<bool> batched_inputs;

  // For each input that is small: what the user's file gives, and it may have been fixed to.
  std::vector<std::optional<Tensor>> examples;

  bool keeps_cache = false;       // In the session.
  DType precision = DType::kF32;  // That its float32 products may have.
};

// Binds the input shapes, then infers shapes and folds constants in one sweep over the nodes.
ImportedModel ImportModel(const Path& path, const ShapeRequest& request);

// Refuses a model for what shows without any shapes: its operators, and the types of its inputs.
void RefuseIfUnsupported(const Path& path);

}  // namespace tunesmith
