#pragma once

#include "proto/connection.h"
#include "scheduler/choose_platform.h"

namespace tunesmith {

std::vector<Hardware> HardwareOfWorkers(Connection& server);

// Waits for workers that fit, and says so. Fails when the connection's time to wait is up.
Placement AwaitWorkers(const PlatformWish& wish, Connection& server);

}  // namespace tunesmith
