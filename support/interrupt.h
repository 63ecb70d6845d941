#pragma once

namespace tunesmith {

// Makes the first SIGINT or SIGTERM a request to stop, so that destructors can clean up. A second
// one ends the process.
void CatchInterrupts();

// Throws a UserError with Status::kInterrupted once a stop has been requested.
void ThrowIfInterrupted();

}  // namespace tunesmith
