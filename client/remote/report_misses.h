#pragma once

#include "client/workspace.h"

namespace tunesmith {

// Has the server, if there is one, remember what a build lacked. A build does not fail because the
// server's disk is full.
void ReportMisses(const Path& model, const Workspace& workspace,
                  const std::vector<ChosenSchedule>& schedules);

}  // namespace tunesmith
