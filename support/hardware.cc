#include "support/hardware.h"

#include "support/error.h"
#include "support/text.h"

namespace tunesmith {

std::string Describe(const Hardware& hardware) {
  const auto& [target, threads, processor] = hardware;
  return Printable(fmt::format("{}{}, {}", target, processor == target ? "" : " on " + processor,
                               Count(threads, "thread")));
}

}  // namespace tunesmith
