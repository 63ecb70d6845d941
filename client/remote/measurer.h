#pragma once

#include <memory>
#include <vector>

#include "measure/measurer.h"
#include "proto/connection.h"

namespace tunesmith {

// Measures on a server's workers that have `hardware`. It outlasts a restart of the server or of
// the workers, and fails once either has been missing for the connection's time to wait.
std::unique_ptr<Measurer> MakeRemoteMeasurer(Connection& server, const Hardware& hardware,
                                             Urgency urgency = Urgency::kInteractive);

std::vector<WorkerStatus> ListWorkers(Connection& server);

}  // namespace tunesmith
