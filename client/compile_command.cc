// tune compile

#include <algorithm>
#include <functional>
#include <map>

#include "client/commands.h"
#include "client/progress.h"
#include "client/tensor_files.h"
#include "client/workspace.h"
#include "compiler/library/library.h"
#include "compiler/targets.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// The command that tunes exactly what this one compiles.
std::string TuningCommand(const Options& options, const Target& target) {
  std::vector<std::string> words = {"tune", options.model};
  const auto add = [&](const char* flag, const std::string& value) {
    words.insert(words.end(), {flag, value});
  };
  for (const auto& [name, dims] : options.shapes.by_input) {
    add("--shape", (name.empty() ? "" : name + "=") + (dims.empty() ? "[]" : Join(dims, "x")));
  }
  for (const auto& [name, size] : options.shapes.by_dimension)
    add("--dim", fmt::format("{}={}", name, size));
  if (options.shapes.leading_size == LeadingSize::kPerSample) words.emplace_back("--per-sample");
  if (options.shapes.leading_size == LeadingSize::kWholeInput) words.emplace_back("--whole-input");
  if (!options.winograd) words.emplace_back("--no-winograd");
  if (options.inputs) add("--inputs", *options.inputs);
  const bool elsewhere = options.server || !MeansHost(options.target);
  if (elsewhere || target.gpu) add("--target", target.name);
  if (!target.gpu && (elsewhere || options.threads))
    add("--threads", std::to_string(target.threads));
  if (options.server) add("--server", ToString(options.server->address));
  if (options.database) add("--db", *options.database);
  std::ranges::transform(words, words.begin(), ShellWord);
  return Join(words, " ");
}

// Why workloads that could be tuned are not, and what to do about it. Empty if there are none.
std::string DescribeMisses(const Options& options, const Workspace& workspace,
                           const std::vector<ChosenSchedule>& schedules) {
  std::map<std::string, int64_t> counts;
  for (size_t index = 0; index < schedules.size(); ++index) {
    if (workspace.model.tasks[index].tunable() && schedules[index].source != Source::kTuned)
      ++counts[schedules[index].miss];
  }
  if (counts.empty()) return "";
  std::string text;
  for (const auto& [miss, count] : counts)
    text += fmt::format("\n  {}: {}", Count(count, "workload"), miss);
  return fmt::format("{}\n  to tune them, run: {}", text, TuningCommand(options, workspace.target));
}

// A model may be a folder, and so be named "saved/" or ".".
std::string NameOf(const Path& model) {
  const Path whole = absolute(model).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename();
}

// Has the server remember the misses. A build does not fail because its disk is full.
void ReportMisses(const Options& options, const Workspace& workspace,
                  const std::vector<ChosenSchedule>& schedules) try {
  std::vector<Miss> misses;
  for (size_t index = 0; index < schedules.size(); ++index) {
    const Task& task = workspace.model.tasks[index];
    if (!task.tunable() || schedules[index].source == Source::kTuned) continue;
    misses.push_back({KeyFor(task.workload, workspace.target), NameOf(options.model),
                      task.uses * FlopsOf(task.workload)});
  }
  workspace.store->AddMisses(NewId(), misses);
} catch (const UserError& error) {
  if (error.status() != Status::kRefused) throw;
  Note(fmt::format("note: the misses were not remembered: {}", error.what()));
}

}  // namespace

Report CompileCommand(const Options& options) {
  const Workspace workspace(options, SqliteStore::Mode::kRead, ReadInputs(options));
  const std::vector<ChosenSchedule> schedules = workspace.Schedules();
  const int64_t untunable =
      std::ranges::count_if(workspace.model.tasks, std::not_fn(&Task::tunable));
  std::string summary = fmt::format("{} for {}: {}", Count(std::ssize(schedules), "workload"),
                                    Describe(workspace.target), CountSources(schedules));
  if (untunable > 0)
    summary += fmt::format("\n  {}: sized at run time", Count(untunable, "workload"));
  const std::string misses = DescribeMisses(options, workspace, schedules);
  if (options.server && !misses.empty()) ReportMisses(options, workspace, schedules);
  if (options.require_tuned && !misses.empty())
    Fail(Status::kUntuned, "--require-tuned: {}{}", summary, misses);
  if (options.require_tuned && untunable > 0 && untunable == std::ssize(schedules)) {
    Fail(Status::kUntuned,
         "--require-tuned: {}\n  only a workload of fixed size can be tuned: build this model "
         "without --require-tuned",
         summary);
  }
  WriteLibrary(workspace.model, workspace.target, schedules,
               {options.output, options.name, workspace.dump});

  Json workloads = Json::array();
  for (size_t index = 0; index < schedules.size(); ++index) {
    const Task& task = workspace.model.tasks[index];
    if (task.tunable())
      workloads.push_back({{"key", task.workload.key}, {"source", Name(schedules[index].source)}});
  }
  const std::string library = options.output;
  const std::string header = HeaderPath(options.output);
  return {{{"library", library},
           {"header", header},
           {"target", workspace.target.name},
           {"threads", workspace.target.threads},
           {"workloads", workloads}},
          fmt::format("wrote {} and {}\n{}{}\n", Printable(library), Printable(header), summary,
                      misses)};
}

}  // namespace tunesmith
