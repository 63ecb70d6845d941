#include "support/abridge.h"

#include <fmt/core.h>

#include "support/text.h"

namespace tunesmith {
namespace {

constexpr size_t kMostParts = 12;
constexpr size_t kMostLines = 20;
constexpr size_t kMostBytesInLine = 500;

std::string WithoutMiddle(const std::string& line) {
  const auto character_at = [&](size_t position) {
    while (position < line.size() && (line[position] & 0xc0) == 0x80) ++position;  // UTF-8.
    return position;
  };
  constexpr size_t kKept = kMostBytesInLine / 2 - 10;
  return line.substr(0, character_at(kKept)) + " ... " +
         line.substr(character_at(line.size() - kKept));
}

}  // namespace

std::string JoinSome(const std::vector<std::string>& parts, std::string_view separator) {
  if (parts.size() <= kMostParts) return Join(parts, separator);
  return fmt::format("{} and {} more",
                     Join(std::vector(parts.begin(), parts.begin() + kMostParts), separator),
                     parts.size() - kMostParts);
}

std::string Abridged(std::string_view message) {
  std::vector<std::string> lines = Split(message, "\n");
  if (const size_t count = lines.size(); count > kMostLines) {
    lines.resize(kMostLines);
    lines.back() = fmt::format("and {} more lines", count - kMostLines + 1);
  }
  for (std::string& line : lines) {
    if (line.size() > kMostBytesInLine) line = WithoutMiddle(line);
  }
  return Join(lines, "\n");
}

}  // namespace tunesmith
