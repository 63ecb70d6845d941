#include "client/table.h"

#include <algorithm>

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {

std::string FormatTable(const Table& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t column = 0; column + 1 < row.size(); ++column)
      text += fmt::format("{:>{}}  ", row[column], widths[column]);
    text += row.back() + '\n';
  }
  return text;
}

std::string Milliseconds(double seconds) {
  return fmt::format("{:.{}f}", seconds * 1e3, seconds < 1e-5 ? 4 : 3);
}

std::string Percent(double part, double whole) {
  return fmt::format("{:.1f}%", whole > 0 ? 100 * part / whole : 0);
}

std::string Gflops(double flops, double seconds) {
  return flops > 0 && seconds > 0 ? fmt::format("{:.1f}", flops / seconds * 1e-9) : "-";
}

std::string BriefKey(const std::string& key) {
  if (key.find('(') == std::string::npos) return key;  // A routine has only a name.
  std::vector<std::string> parts;
  for (const std::string& operation : Split(key.substr(0, key.find(" -> ")), ")")) {
    const size_t open = operation.find('(');
    if (!parts.empty()) {
      parts.push_back("+" + operation.substr(1, open - 1));
      continue;
    }
    parts.push_back(operation.substr(0, open));
    for (const std::string& word : Split(operation.substr(open + 1), " ;")) {
      const size_t bracket = word.find('[');
      const bool has_no_effect = word.find_first_not_of(word.starts_with("pads=") ? "0," : "1,",
                                                        word.find('=') + 1) == std::string::npos;
      if (bracket != std::string::npos) {
        parts.push_back(word.substr(bracket, word.find(']') + 1 - bracket));
      } else if (word != "const" && !(has_no_effect && !word.starts_with("ax"))) {
        parts.push_back(word);
      }
    }
  }
  return Join(parts, " ");
}

}  // namespace tunesmith
