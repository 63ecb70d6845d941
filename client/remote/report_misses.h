#pragma once

#include "client/workspace.h"

namespace tunesmith {

// What a build lacked, with no model's name.
std::vector<Miss> FindMisses(const Workspace& workspace,
                             const std::vector<ChosenSchedule>& schedules);

// Has a server remember them. A build does not fail because the server's disk is full.
void ReportMisses(const Path& model, std::vector<Miss> misses, Store& server);

// Both, if there is a server.
void ReportMisses(const Path& model, const Workspace& workspace,
                  const std::vector<ChosenSchedule>& schedules);

}  // namespace tunesmith
