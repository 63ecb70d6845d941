#pragma once

#include <optional>
#include <string_view>

namespace tunesmith {

// The seconds since 1970 of a time in the database's one form: "2026-01-31T23:59:59.999Z".
std::optional<double> ParseTimestamp(std::string_view text);

}  // namespace tunesmith
