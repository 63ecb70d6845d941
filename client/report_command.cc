// tune report

#include "client/commands.h"
#include "client/progress.h"
#include "client/report/page.h"
#include "client/tensor_files.h"
#include "compiler/library/library.h"
#include "compiler/targets.h"
#include "support/text.h"

namespace tunesmith {
namespace {

Profile ProfileHere(const Workspace& workspace, const std::vector<ChosenSchedule>& schedules,
                    const std::optional<std::vector<Tensor>>& inputs) {
  Note(fmt::format("timing the kernels on {}: {}", Describe(workspace.target),
                   CountSources(schedules)));
  const TemporaryFolder folder;
  const Path path = folder.path() / "model.so";
  WriteLibrary(workspace.model, workspace.target, schedules,
               {.path = path, .dump = workspace.dump});
  LoadedLibrary library(path, workspace.target.threads);
  RunOnce(library, inputs);
  return ProfileOf(library);
}

}  // namespace

Report ReportCommand(const Options& options) {
  const std::optional<std::vector<Tensor>> inputs = ReadInputs(options);
  const Workspace workspace(options, SqliteStore::Mode::kRead, inputs);
  PendingFile file(options.output);
  const std::vector<ChosenSchedule> schedules = workspace.Schedules();
  // With a server or a named target, nothing comes from this machine.
  std::optional<Profile> profile;
  if (!options.server && MeansHost(options.target))
    profile = ProfileHere(workspace, schedules, inputs);

  const Findings findings = Gather(workspace, schedules, profile);
  file.Append(ReportPage(options.model.string(), workspace, findings).source());
  file.Commit();
  const std::string page = options.output;
  return {
      {{"page", page}, {"target", workspace.target.name}, {"threads", workspace.target.threads}},
      fmt::format("wrote {}\n", Printable(page))};
}

}  // namespace tunesmith
