#include "support/interrupt.h"

#include <atomic>
#include <csignal>

#include "support/error.h"

namespace tunesmith {
namespace {

// A signal handler can reach nothing but a global.
std::atomic<int> received = 0;

}  // namespace

void CatchInterrupts() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { received = signal; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

int InterruptSignal() { return received; }

void ThrowIfInterrupted() {
  if (received != 0) Fail(Status::kInterrupted, "interrupted");
}

}  // namespace tunesmith
