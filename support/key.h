#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

namespace tunesmith {

// What a record is looked up by.
struct Key {
  std::string workload;  // Operations, attributes, types, shapes and layouts, as readable text.
  std::string target;
  int threads = 1;

  auto operator<=>(const Key&) const = default;
};

// A workload's text, taken apart.
struct WorkloadParts {
  std::string family;  // The text without its numbers: what it shares with other sizes.
  std::vector<double> numbers;
};

WorkloadParts TakeApart(std::string_view workload);

// The start of a workload's text, without the operations that are fused behind it.
std::string_view FirstOperation(std::string_view workload);

// Names the fields in which a stored key differs from the wanted one.
std::string DescribeDifference(const Key& stored, const Key& wanted);

}  // namespace tunesmith
