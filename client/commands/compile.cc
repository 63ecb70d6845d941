// tune compile

#include <algorithm>
#include <functional>
#include <map>

#include "client/commands/commands.h"
#include "client/files/own_files.h"
#include "client/files/tensor_files.h"
#include "client/flags/model_flags.h"
#include "client/remote/report_misses.h"
#include "client/workspace.h"
#include "compiler/library/interface.h"
#include "compiler/library/library.h"
#include "compiler/targets.h"
#include "support/text.h"

namespace tunesmith {
namespace {

struct CompileOptions : WorkspaceOptions {
  Path output;
  std::string name = "model";
  bool require_tuned = false;

  void Declare(Flags& flags) {
    flags.Store({"-o,--output", "DIR/x.so", "The library to write; x.h goes beside it", true},
                output);
    flags.Store({"--name", "PREFIX", "What the library's exports start with (default: model)"},
                name);
    flags.AfterParsing([this] { CheckPrefix(name); });
    flags.Switch("--require-tuned", "Fail unless every workload has its own record", require_tuned);
    flags.Switch("--keep-cache", "Keep a decoder's past and present in the session",
                 model.keep_cache);
    WorkspaceOptions::Declare(flags, ModelOptions::Use::kBuild);
  }
};

// The command that tunes exactly what this one compiles.
std::string TuningCommand(const WorkspaceOptions& options, const Target& target) {
  const auto& [file, server] = options.database;
  std::vector<std::string> words = FlagsOf(options.model);
  words.insert(words.begin(), {"tune", options.model.path});
  const auto add = [&](const char* flag, const std::string& value) {
    words.insert(words.end(), {flag, value});
  };
  const bool elsewhere = server || !MeansHost(options.target.spelling);
  if (elsewhere || target.gpu) add("--target", target.name);
  if (!target.gpu && (elsewhere || options.target.threads))
    add("--threads", std::to_string(target.threads));
  if (server) add("--server", ToString(server->address));
  if (file.named) add("--db", *file.named);
  std::ranges::transform(words, words.begin(), ShellWord);
  return Join(words, " ");
}

// Why workloads that could be tuned are not, and what to do about it. Empty if there are none.
std::string DescribeMisses(const WorkspaceOptions& options, const Workspace& workspace,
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

Report Compile(const CompileOptions& options) {
  ExpectPlaceForLibrary(options.output, options.FilesRead());
  const Workspace workspace(options, ReadInputs(options.model));
  const std::vector<ChosenSchedule> schedules = workspace.Schedules();
  const int64_t untunable =
      std::ranges::count_if(workspace.model.tasks, std::not_fn(&Task::tunable));
  std::string summary = fmt::format("{} for {}: {}", Count(std::ssize(schedules), "workload"),
                                    Describe(workspace.target), CountSources(schedules));
  if (untunable > 0)
    summary += fmt::format("\n  {}: sized at run time", Count(untunable, "workload"));
  const std::string misses = DescribeMisses(options, workspace, schedules);
  ReportMisses(options.model.path, workspace, schedules);
  if (options.require_tuned && !misses.empty())
    Fail(Status::kUntuned, "--require-tuned: {}{}", summary, misses);
  if (options.require_tuned && untunable > 0 && untunable == std::ssize(schedules)) {
    Fail(Status::kUntuned,
         "--require-tuned: {}\n  a workload whose size the data decides cannot be tuned: build "
         "this model "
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

}  // namespace

Action CompileCommand(Flags& flags) { return WithOptions(flags, Compile); }

}  // namespace tunesmith
