#pragma once

#include <string>
#include <vector>

#include "compiler/onnx/input_shapes.h"
#include "support/quantities.h"

namespace tunesmith {

// The values of every --shape and every --dim. Text that it cannot read is a usage error.
ShapeRequest ParseShapeFlags(const std::vector<std::string>& shapes,
                             const std::vector<std::string>& dims);

}  // namespace tunesmith
