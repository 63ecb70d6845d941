#pragma once

#include <cstdint>
#include <string_view>

// The values of flags. Each of these makes a usage error of text that it cannot read.

namespace tunesmith {

int64_t ParseCount(std::string_view flag, std::string_view text, int64_t least, int64_t most);

// In seconds: "90", "45s", "10m", "1.5h", "1h30m".
double ParseDuration(std::string_view text, std::string_view flag = "--time");

}  // namespace tunesmith
