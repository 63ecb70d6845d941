#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace tunesmith {

// How to run a workload: a sketch, and a value for each of that sketch's decisions.
struct Schedule {
  std::string sketch;
  int version = 0;  // Of the sketch. It changes when the same decisions come to mean other code.
  std::map<std::string, int64_t> decisions;

  auto operator<=>(const Schedule&) const = default;
};

// "contraction/1 rows=6 vectors=2", with the decisions in alphabetical order.
std::string ToString(const Schedule& schedule);
std::optional<Schedule> ParseSchedule(std::string_view text);

}  // namespace tunesmith
