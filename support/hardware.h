#pragma once

#include <compare>
#include <string>

namespace tunesmith {

// What a worker measures on. Workers are pooled only if all of this is equal.
struct Hardware {
  std::string target;     // What its records are stored under: "cpu:x86-64-v3".
  int threads = 1;        // The most that a job may use.
  std::string processor;  // What it is: "cpu:znver3".

  auto operator<=>(const Hardware&) const = default;
};

std::string Describe(const Hardware& hardware);  // "cpu:x86-64-v3 on cpu:znver3, 2 threads"

}  // namespace tunesmith
