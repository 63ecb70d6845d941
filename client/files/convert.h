#pragma once

#include "compiler/onnx/import.h"

namespace tunesmith {

// Whether `path` is a Keras file, a SavedModel or a frozen GraphDef.
bool NeedsConverting(const Path& path);

// Imports an ONNX model, or what the public converter makes of one of those.
ImportedModel ConvertAndImport(const Path& path, const ShapeRequest& request);

}  // namespace tunesmith
