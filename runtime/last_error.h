#pragma once

namespace tunesmith::runtime {

// The calling thread's most recent failure. Empty before the first.
const char* LastError();

// Records a failure for the calling thread, and returns false.
[[gnu::format(printf, 1, 2)]] bool Failure(const char* format, ...);

// Puts the latest failure down to the GPU, and not to what it was asked to do. Returns false.
bool BlameDevice();

// What a library's `run` returns after the latest failure.
enum RunStatus : int { kRunRefused = 1, kDeviceFailed = 2 };
RunStatus LastStatus();

}  // namespace tunesmith::runtime
