#include "runtime/last_error.h"

#include <cstdarg>
#include <cstdio>

namespace tunesmith::runtime {
namespace {

thread_local char message[1024];
thread_local bool device_failed;

}  // namespace

const char* LastError() { return message; }

bool Failure(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof(message), format, arguments);
  va_end(arguments);
  device_failed = false;
  return false;
}

bool BlameDevice() {
  device_failed = true;
  return false;
}

RunStatus LastStatus() { return device_failed ? kDeviceFailed : kRunRefused; }

}  // namespace tunesmith::runtime
