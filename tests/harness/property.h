#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace tunesmith {

// Runs `property` on `cases` seeded draws under RapidCheck. A failure is a std::exception. It is
// shrunk, and reported with its seed. TUNESMITH_TEST_SEED draws other cases.
void CheckProperty(int cases, const std::function<void()>& property);

// A number from `least` to `most`. Only within a property.
int64_t Draw(int64_t least, int64_t most);

inline bool DrawFlag() { return Draw(0, 1) == 1; }

template <typename T>
T DrawFrom(const std::vector<T>& options) {
  return options[Draw(0, std::ssize(options) - 1)];
}

std::vector<int64_t> DrawList(size_t size, int64_t least, int64_t most);

}  // namespace tunesmith
