#pragma once

#include <optional>
#include <string_view>

#include "compiler/workload/workload.h"

namespace tunesmith {

// Takes any text as far as a tuner would before it compiles, on a CPU and on a GPU. Nothing if it
// is refused. Whatever else goes wrong is a fault, and throws.
std::optional<Workload> TakeAsKey(std::string_view text);

}  // namespace tunesmith
