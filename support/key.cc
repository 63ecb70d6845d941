#include "support/key.h"

#include <cctype>

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {

// Digits within a word, as in "f32" or "%0", are part of the family.
WorkloadParts TakeApart(std::string_view workload) {
  WorkloadParts parts;
  bool in_word = false;
  for (const unsigned char c : workload) {
    if (std::isdigit(c) && !in_word) {
      if (!parts.family.ends_with('#')) {
        parts.family += '#';
        parts.numbers.push_back(0);
      }
      parts.numbers.back() = parts.numbers.back() * 10 + (c - '0');
    } else {
      parts.family += static_cast<char>(c);
      in_word = std::isalnum(c) || c == '%';
    }
  }
  return parts;
}

std::string_view FirstOperation(std::string_view workload) {
  const size_t end = workload.find(") ");
  return end == std::string_view::npos ? workload : workload.substr(0, end + 1);
}

std::string DescribeDifference(const Key& stored, const Key& wanted) {
  std::vector<std::string> fields;
  if (stored.workload != wanted.workload) {
    const bool same_start = FirstOperation(stored.workload) == FirstOperation(wanted.workload);
    fields.emplace_back(same_start ? "another fusion" : "another shape");
  }
  if (stored.target != wanted.target) {
    fields.push_back(fmt::format("target {}, not {}", Printable(stored.target), wanted.target));
  }
  if (stored.threads != wanted.threads) {
    fields.push_back(fmt::format("{}, not {}", Count(stored.threads, "thread"), wanted.threads));
  }
  return "tuned for " + Join(fields, " and ");
}

}  // namespace tunesmith
