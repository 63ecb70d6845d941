// Any text is either the key of a workload that has a schedule, or is refused.

#include "tests/harness/any_key.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {  // NOLINT(*-naming)
  tunesmith::TakeAsKey({data, size});
  return 0;
}
