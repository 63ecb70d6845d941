#include "support/quantities.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {

int64_t ParseCount(std::string_view flag, std::string_view text, int64_t least, int64_t most) {
  const std::optional<int64_t> count = ParseInteger(text);
  if (!count || *count < least || *count > most) {
    Fail(Status::kUsage, "{} needs a whole number from {}{}, not {}", flag, least,
         most == INT64_MAX ? " up" : fmt::format(" to {}", most), Quoted(text));
  }
  return *count;
}

double ParseDuration(std::string_view text, std::string_view flag) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"ms", 1e-3}, {"min", 60}, {"s", 1}, {"m", 60}, {"h", 3600}};
  double seconds = 0;
  bool valid = true;
  for (std::string_view rest = text; valid && !rest.empty();) {
    double number = 0;
    const auto [end, error] =
        std::from_chars(rest.data(), rest.data() + rest.size(), number, std::chars_format::fixed);
    const bool only_a_number = rest.size() == text.size() && end == rest.data() + rest.size();
    rest.remove_prefix(end - rest.data());
    const auto* unit = std::ranges::find_if(
        kUnits, [&](const auto& known) { return rest.starts_with(known.first); });
    valid = error == std::errc() && number >= 0 && (only_a_number || unit != std::end(kUnits));
    if (valid && !only_a_number) {
      number *= unit->second;
      rest.remove_prefix(unit->first.size());
    }
    seconds += number;
  }
  if (!valid || !std::isfinite(seconds) || seconds <= 0) {
    Fail(Status::kUsage, "{} needs a duration such as 90s, 10m or 1h30m, not {}", flag,
         Quoted(text));
  }
  return seconds;
}

}  // namespace tunesmith
