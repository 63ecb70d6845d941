#include "support/schedule.h"

#include <algorithm>
#include <climits>
#include <iterator>

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {

std::string ToString(const Schedule& schedule) {
  std::string text = fmt::format("{}/{}", schedule.sketch, schedule.version);
  for (const auto& [name, value] : schedule.decisions)
    fmt::format_to(std::back_inserter(text), " {}={}", name, value);
  return text;
}

// A lookup parses thousands, so this copies no word.
std::optional<Schedule> ParseSchedule(std::string_view text) {
  Schedule schedule;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    if (word.empty()) continue;
    const bool first = schedule.sketch.empty();
    const std::string_view name = word.substr(0, word.find(first ? '/' : '='));
    if (name.empty() || name.size() == word.size()) return std::nullopt;
    const std::optional<int64_t> value = ParseInteger(word.substr(name.size() + 1));
    if (!value) return std::nullopt;
    if (first) {
      if (*value < 0 || *value > INT_MAX) return std::nullopt;
      schedule = {.sketch = std::string(name), .version = static_cast<int>(*value)};
    } else if (!schedule.decisions.emplace(name, *value).second) {
      return std::nullopt;
    }
  }
  if (schedule.sketch.empty()) return std::nullopt;
  return schedule;
}

}  // namespace tunesmith
