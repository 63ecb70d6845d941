#include "runtime/last_error.h"

#include <cstdarg>
#include <cstdio>

namespace tunesmith::runtime {
namespace {

thread_local char message[1024];

}  // namespace

const char* LastError() { return message; }

bool Failure(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof(message), format, arguments);
  va_end(arguments);
  return false;
}

}  // namespace tunesmith::runtime
