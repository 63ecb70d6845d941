#include "support/error.h"

#include <cerrno>
#include <system_error>

namespace tunesmith {

void Bug(std::string_view what, const char* file, int line) {
  const std::string_view path = file;
  throw std::logic_error(fmt::format("{} ({}:{})", what, path.substr(path.rfind('/') + 1), line));
}

std::string SystemError() { return std::generic_category().message(errno); }

}  // namespace tunesmith
