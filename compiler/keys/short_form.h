#pragma once

#include <string>
#include <string_view>

#include "compiler/pipeline.h"

namespace tunesmith {

// The key that a layer such as "dense 128x768x3072 bias gelu" has within a model. Any other text is
// a usage error that shows the forms.
std::string KeyOfShortForm(std::string_view text, Passes passes);

}  // namespace tunesmith
