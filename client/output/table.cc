#include "client/output/table.h"

#include <algorithm>

#include "support/error.h"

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

}  // namespace tunesmith
