#pragma once

#include <string_view>

#include "support/target.h"

namespace tunesmith {

// Whether a spelling, such as "cpu", means this machine's processor and not a named one.
bool MeansHost(std::string_view spelling);

// The target that a spelling stands for, under its canonical name and with one thread.
Target ResolveTarget(std::string_view spelling);

}  // namespace tunesmith
