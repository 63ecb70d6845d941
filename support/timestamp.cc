#include "support/timestamp.h"

#include <algorithm>
#include <ctime>
#include <string>

#include "support/text.h"

namespace tunesmith {

std::optional<double> ParseTimestamp(std::string_view text) {
  // Times are ordered as text, so the shorter spellings that strptime takes will not do.
  constexpr std::string_view kForm = "0000-00-00T00:00:00.000Z";
  const auto zeroed = [](char c) { return c >= '0' && c <= '9' ? '0' : c; };
  if (!std::ranges::equal(text, kForm, {}, zeroed)) return std::nullopt;
  std::tm time{};
  if (strptime(std::string(text).c_str(), "%Y-%m-%dT%H:%M:%S.", &time) == nullptr)
    return std::nullopt;
  const int64_t milliseconds = *ParseInteger(text.substr(kForm.find('.') + 1, 3));
  return static_cast<double>(timegm(&time)) + static_cast<double>(milliseconds) * 1e-3;
}

}  // namespace tunesmith
