#pragma once

#include <string_view>

#include "support/tensor.h"

namespace tunesmith {

// Reads the contents of a NumPy .npy file, in either byte order and either element order.
Tensor ParseNpy(std::string_view bytes);

}  // namespace tunesmith
