#pragma once

#include <string>
#include <string_view>

#include "support/target.h"

namespace tunesmith {

// Whether a spelling, such as "cpu" or "cuda", means this machine's hardware and not a named one.
bool MeansHost(std::string_view spelling);

// The canonical name of a named target, or else its kind: "cpu" or "cuda". Asks no hardware.
std::string TargetNameOrKind(std::string_view spelling);

// The target that a spelling stands for, under its canonical name and with one thread.
Target ResolveTarget(std::string_view spelling);

}  // namespace tunesmith
