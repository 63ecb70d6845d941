// tune tasks

#include "client/commands/commands.h"
#include "client/files/tensor_files.h"
#include "client/output/table.h"
#include "client/workspace.h"
#include "scheduler/workload_tuner.h"
#include "support/key_summary.h"
#include "support/text.h"

namespace tunesmith {
namespace {

struct TasksOptions : WorkspaceOptions {
  void Declare(Flags& flags) { WorkspaceOptions::Declare(flags, ModelOptions::Use::kBuild); }
};

Report ListTasks(const TasksOptions& options) {
  const Workspace workspace(options, ReadInputs(options.model));
  const Model& model = workspace.model;
  Report report{{{"target", workspace.target.name},
                 {"threads", workspace.target.threads},
                 {"inputs", Json::array()},
                 {"workloads", Json::array()}}};
  for (const auto& [name, value] : model.graph.inputs) {
    Json shape = Json::array();
    for (const Expr& dim : value->shape)
      shape.push_back(AsInteger(dim) ? Json(*AsInteger(dim)) : Json());
    report.json["inputs"].push_back(
        {{"name", name}, {"dtype", Name(value->dtype)}, {"shape", shape}});
    report.text +=
        fmt::format("input {}: {} {}\n", Quoted(name), Name(value->dtype), ToString(value->shape));
  }

  double model_flops = 0;
  for (const Task& task : model.tasks) model_flops += task.MostFlops();
  const std::vector<ChosenSchedule> schedules = workspace.Schedules();
  Table table = {{"uses", "work", "trials", "source", "workload"}};
  for (size_t index = 0; index < model.tasks.size(); ++index) {
    const Task& task = model.tasks[index];
    const ChosenSchedule& chosen = schedules[index];
    const double flops = task.MostFlops();
    int64_t trials = 0;
    for (const Task& fixed : task.measured()) {
      if (!workspace.store) break;
      trials +=
          CountUsableTrials(ScheduleSpace(fixed.workload, workspace.target),
                            workspace.store->Trials(KeyFor(fixed.workload, workspace.target)));
    }
    const bool explain = chosen.source != Source::kTuned && chosen.miss != kNoRecord;
    table.push_back({std::to_string(task.uses), Percent(flops, model_flops), std::to_string(trials),
                     std::string(Name(chosen.source)),
                     BriefKey(task.workload.key) + (explain ? " (" + chosen.miss + ")" : "")});
    report.json["workloads"].push_back({{"key", task.workload.key},
                                        {"uses", task.uses},
                                        {"share", model_flops > 0 ? flops / model_flops : 0},
                                        {"trials", trials},
                                        {"source", Name(chosen.source)}});
  }
  report.text += fmt::format("\n{}\n{} with {:.3g} GFLOP on {}: {}\n", FormatTable(table),
                             Count(std::ssize(model.tasks), "workload"), model_flops * 1e-9,
                             Describe(workspace.target), CountSources(schedules));
  return report;
}

}  // namespace

Action TasksCommand(Flags& flags) { return WithOptions(flags, ListTasks); }

}  // namespace tunesmith
