#include "proto/protocol.h"

#include <unistd.h>

#include <climits>

#include "support/text.h"

namespace tunesmith {

std::string Describe(const Hardware& hardware) {
  const auto& [target, threads, processor] = hardware;
  return Printable(fmt::format("{}{}, {}", target, processor == target ? "" : " on " + processor,
                               Count(threads, "thread")));
}

std::string Release() { return TUNESMITH_VERSION; }

std::string ProcessName() {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, HOST_NAME_MAX);
  return fmt::format("{}/{}", host, getpid());
}

}  // namespace tunesmith
