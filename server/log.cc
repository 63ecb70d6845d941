#include "server/log.h"

#include <fmt/chrono.h>

#include <cstdio>
#include <ctime>

#include "support/text.h"

namespace tunesmith {

void Log(const std::string& line) {
  const std::tm now = fmt::gmtime(std::time(nullptr));
  std::fputs(fmt::format("{:%FT%TZ} {}\n", now, Printable(line)).c_str(), stderr);
}

}  // namespace tunesmith
