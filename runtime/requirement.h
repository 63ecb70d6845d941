#pragma once

#include <cstdint>

namespace tunesmith::runtime {

// Fails with a step's message, in which each kNumberMark stands for the next of `numbers`.
bool FailWith(const char* message, const int64_t* numbers);

// A check that a kernel makes. Its report has int64 words: whether it passed, and then the first
// numbers of the message.
struct Requirement {
  static constexpr int kMostWords = 3;

  const char* message;
  int64_t words;
  int64_t numbers[kMostWords];  // The rest of them.

  // The report is in the host's memory. False, with the last error set, if the check failed.
  bool IsMetBy(const int64_t* report) const;
};

}  // namespace tunesmith::runtime
