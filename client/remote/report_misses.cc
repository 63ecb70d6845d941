#include "client/remote/report_misses.h"

#include "client/output/progress.h"
#include "support/error.h"

namespace tunesmith {
namespace {

// A model may be a folder, and so be named "saved/" or ".".
std::string NameOf(const Path& model) {
  const Path whole = absolute(model).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename();
}

}  // namespace

void ReportMisses(const Path& model, const Workspace& workspace,
                  const std::vector<ChosenSchedule>& schedules) try {
  if (!workspace.server) return;
  std::vector<Miss> misses;
  for (size_t index = 0; index < schedules.size(); ++index) {
    const Task& task = workspace.model.tasks[index];
    if (!task.tunable() || schedules[index].source == Source::kTuned) continue;
    for (const Task& fixed : task.measured()) {
      misses.push_back({.key = KeyFor(fixed.workload, workspace.target),
                        .model = NameOf(model),
                        .flops = fixed.MostFlops(),
                        .weight_bytes = workspace.model.weight_bytes});
    }
  }
  if (!misses.empty()) workspace.store->AddMisses(NewId(), misses);
} catch (const UserError& error) {
  if (error.status() != Status::kRefused) throw;
  Note(fmt::format("note: the misses were not remembered: {}", error.what()));
}

}  // namespace tunesmith
