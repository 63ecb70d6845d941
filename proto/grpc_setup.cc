#include "proto/grpc_setup.h"

#include <absl/synchronization/mutex.h>
#include <google/protobuf/stubs/logging.h>
#include <grpc/grpc.h>
#include <grpc/support/log.h>

#include <cstdlib>
#include <mutex>

namespace tunesmith {

void SetUpGrpc() {
  static std::once_flag done;
  std::call_once(done, [] {
    // The system's resolver knows a cluster's names wherever they are kept. gRPC's own does not.
    setenv("GRPC_DNS_RESOLVER", "native", 0);
    if (std::getenv("GRPC_VERBOSITY") == nullptr) {
      gpr_set_log_function([](gpr_log_func_args*) {});
      google::protobuf::SetLogHandler(nullptr);
    }
    // Debian's Abseil otherwise tracks the order of gRPC's locks, under one lock of its own.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    // Never shut down: that would happen on a thread of gRPC's, in a race with the process's exit.
    grpc_init();
  });
}

std::vector<std::pair<const char*, int>> KeepaliveSettings() {
  return {{GRPC_ARG_KEEPALIVE_TIME_MS, 10'000},
          {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000},
          {GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1},
          {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
          {GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0}};
}

}  // namespace tunesmith
