#include "client/remote/report_misses.h"

#include <algorithm>

#include "client/output/progress.h"
#include "support/error.h"

namespace tunesmith {
namespace {

// A model may be a folder, and so be named "saved/" or ".".
std::string NameOf(const Path& model) {
  const Path whole = absolute(model).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename();
}

// An open workload may lack only some of its sizes. The trials that the others have would use up
// the budget of `tune --missing`.
std::vector<const Task*> UntunedSamples(const Task& open, const Workspace& workspace) {
  std::vector<Key> keys;
  keys.reserve(open.samples.size());
  for (const Task& sample : open.samples) keys.push_back(KeyFor(sample.workload, workspace.target));
  const auto found = workspace.store ? workspace.store->Lookup(keys, Neighbours::kOnMiss)
                                     : std::vector<std::vector<Record>>(keys.size());
  std::vector<const Task*> untuned;
  for (size_t index = 0; index < keys.size(); ++index) {
    const ScheduleSpace space(open.samples[index].workload, workspace.target);
    const auto serves = [&](const Record& record) {
      return record.key == keys[index] && space.Contains(record.schedule);
    };
    if (std::ranges::none_of(found[index], serves)) untuned.push_back(&open.samples[index]);
  }
  return untuned;
}

}  // namespace

std::vector<Miss> FindMisses(const Workspace& workspace,
                             const std::vector<ChosenSchedule>& schedules) {
  std::vector<Miss> misses;
  for (size_t index = 0; index < schedules.size(); ++index) {
    const Task& task = workspace.model.tasks[index];
    if (!task.tunable() || schedules[index].source == Source::kTuned) continue;
    for (const Task* fixed :
         task.samples.empty() ? std::vector{&task} : UntunedSamples(task, workspace)) {
      misses.push_back({.key = KeyFor(fixed->workload, workspace.target),
                        .flops = fixed->MostFlops(),
                        .weight_bytes = workspace.model.weight_bytes});
    }
  }
  return misses;
}

void ReportMisses(const Path& model, std::vector<Miss> misses, Store& server) try {
  for (Miss& miss : misses) miss.model = NameOf(model);
  if (!misses.empty()) server.AddMisses(NewId(), misses);
} catch (const UserError& error) {
  if (error.status() != Status::kRefused) throw;
  Note(fmt::format("note: the misses were not remembered: {}", error.what()));
}

void ReportMisses(const Path& model, const Workspace& workspace,
                  const std::vector<ChosenSchedule>& schedules) {
  if (workspace.server) ReportMisses(model, FindMisses(workspace, schedules), *workspace.store);
}

}  // namespace tunesmith
