#include "support/interrupt.h"

#include <atomic>
#include <csignal>

#include "support/error.h"

namespace tunesmith {
namespace {

// A signal handler can reach nothing but a global.
std::atomic<bool> interrupted = false;

}  // namespace

void CatchInterrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

void ThrowIfInterrupted() {
  if (interrupted) Fail(Status::kInterrupted, "interrupted");
}

}  // namespace tunesmith
