#include "support/key.h"

#include <cctype>
#include <cmath>
#include <vector>

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {
namespace {

struct Parts {
  std::string family;
  std::vector<double> numbers;
};

// Digits within a word, as in "f32" or "%0", are part of the family.
Parts TakeApart(std::string_view text) {
  Parts parts;
  bool in_word = false;
  for (const unsigned char c : text) {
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

}  // namespace

std::string Family(std::string_view workload) { return TakeApart(workload).family; }

double Distance(const Key& a, const Key& b) {
  const Parts ours = TakeApart(a.workload);
  const Parts theirs = TakeApart(b.workload);
  if (ours.family != theirs.family) return INFINITY;
  double distance =
      (a.target == b.target ? 0 : 2) + std::abs(std::log2(1.0 * a.threads / b.threads));
  for (size_t i = 0; i < ours.numbers.size(); ++i) {
    distance += std::abs(std::log2((ours.numbers[i] + 0.5) / (theirs.numbers[i] + 0.5)));
  }
  return distance;
}

std::string DescribeDifference(const Key& stored, const Key& wanted) {
  std::vector<std::string> fields;
  if (stored.workload != wanted.workload) fields.emplace_back("another shape");
  if (stored.target != wanted.target) {
    fields.push_back(fmt::format("target {}, not {}", Printable(stored.target), wanted.target));
  }
  if (stored.threads != wanted.threads) {
    fields.push_back(fmt::format("{}, not {}", Count(stored.threads, "thread"), wanted.threads));
  }
  return "tuned for " + Join(fields, " and ");
}

}  // namespace tunesmith
