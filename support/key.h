#pragma once

#include <compare>
#include <string>
#include <string_view>

namespace tunesmith {

// What a record is looked up by.
struct Key {
  std::string workload;  // Operations, attributes, types, shapes and layouts, as readable text.
  std::string target;
  int threads = 1;

  auto operator<=>(const Key&) const = default;
};

// A workload's text without its numbers: what it shares with the same operations at other sizes.
std::string Family(std::string_view workload);

// How unlike two keys of one family are. Zero for equal keys; one doubled size counts about one.
double Distance(const Key& a, const Key& b);

// Names the fields in which a stored key differs from the wanted one.
std::string DescribeDifference(const Key& stored, const Key& wanted);

}  // namespace tunesmith
