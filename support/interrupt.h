#pragma once

#include <functional>

namespace tunesmith {

// Makes the first SIGINT or SIGTERM a request to stop, so that destructors can clean up. A second
// one ends the process.
void CatchInterrupts();

// The signal that requested a stop, or zero.
int InterruptSignal();

// Throws a UserError with Status::kInterrupted once a stop has been requested.
void ThrowIfInterrupted();

// Called about ten times a second during a wait, which it ends by throwing.
using Pulse = std::function<void()>;

}  // namespace tunesmith
