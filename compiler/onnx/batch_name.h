#pragma once

#include "compiler/onnx/input_shapes.h"
#include "support/files.h"

namespace tunesmith {

// Keras and TensorFlow put the batch first and give it no name, so their converter makes one up for
// each input, such as "unk__6". If `request` gives a size to "batch" and the model in `file` has no
// such dimension, rewrites the file with that name for each first dimension that is still open.
void NameBatch(const Path& file, const ShapeRequest& request);

}  // namespace tunesmith
