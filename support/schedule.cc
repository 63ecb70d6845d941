#include "support/schedule.h"

#include <climits>

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {

std::string ToString(const Schedule& schedule) {
  std::string text = fmt::format("{}/{}", schedule.sketch, schedule.version);
  for (const auto& [name, value] : schedule.decisions) text += fmt::format(" {}={}", name, value);
  return text;
}

std::optional<Schedule> ParseSchedule(std::string_view text) {
  Schedule schedule;
  for (const std::string& word : Split(text, " ")) {
    const bool first = schedule.sketch.empty();
    const std::vector<std::string> sides = Split(word, first ? "/" : "=");
    const std::optional<int64_t> value = sides.size() == 2 ? ParseInteger(sides[1]) : std::nullopt;
    if (!value) return std::nullopt;
    if (first) {
      if (*value < 0 || *value > INT_MAX) return std::nullopt;
      schedule = {.sketch = sides[0], .version = static_cast<int>(*value)};
    } else if (!schedule.decisions.emplace(sides[0], *value).second) {
      return std::nullopt;
    }
  }
  if (schedule.sketch.empty()) return std::nullopt;
  return schedule;
}

}  // namespace tunesmith
