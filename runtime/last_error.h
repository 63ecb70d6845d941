#pragma once

namespace tunesmith::runtime {

// The calling thread's most recent failure. Empty before the first.
const char* LastError();

// Records a failure for the calling thread, and returns false.
[[gnu::format(printf, 1, 2)]] bool Failure(const char* format, ...);

}  // namespace tunesmith::runtime
