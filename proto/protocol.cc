#include "proto/protocol.h"

#include <unistd.h>

#include <climits>

namespace tunesmith {

std::string Release() { return TUNESMITH_VERSION; }

std::string ProcessName() {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, HOST_NAME_MAX);
  return fmt::format("{}/{}", host, getpid());
}

}  // namespace tunesmith
