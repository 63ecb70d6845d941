#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/connection.h"
#include "support/trial.h"

// Fills in what --target and --threads leave open, from a server's workers or from records. Where
// those offer several answers, each of these makes a usage error that lists them.

namespace tunesmith {

struct PlatformWish {
  std::string target;  // Canonical, "cpu:znver3", or any of a kind, "cpu".
  std::optional<int> threads;

  bool names_target() const { return target.find(':') != std::string::npos; }
};

struct Placement {
  Platform platform;  // To compile for.
  Hardware hardware;  // Of the workers that measure it.
};

// Nothing if no worker fits. One that offers the named target comes before one that can merely run
// its code, and one with just enough threads before one with more.
std::optional<Placement> ChooseWorkers(const PlatformWish& wish,
                                       const std::vector<WorkerStatus>& workers);

// Waits for workers that fit, and says so. Fails when the connection's time to wait is up.
Placement AwaitWorkers(const PlatformWish& wish, Connection& server);

// `recorded` is what the database has for the wish's target. With no record, a named target has one
// thread, and a kind has no answer.
std::optional<Platform> ChooseFromRecords(const PlatformWish& wish,
                                          const std::vector<Platform>& recorded);

}  // namespace tunesmith
