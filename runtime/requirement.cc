#include "runtime/requirement.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "runtime/last_error.h"
#include "runtime/plan.h"

namespace tunesmith::runtime {

bool FailWith(const char* message, const int64_t* numbers) {
  char text[1024] = "";
  for (size_t length = 0; *message != '\0' && length < sizeof(text); ++message) {
    const size_t room = sizeof(text) - length;
    length += *message == kNumberMark ? snprintf(text + length, room, "%" PRId64, *numbers++)
                                      : snprintf(text + length, room, "%c", *message);
  }
  return Failure("%s", text);
}

bool Requirement::IsMetBy(const int64_t* report) const {
  if (report[0] != 0) return true;
  int64_t all[2 * kMostWords];
  std::ranges::copy(numbers, std::copy(report + 1, report + words, all));
  return FailWith(message, all);
}

}  // namespace tunesmith::runtime
