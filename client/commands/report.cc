// tune report

#include "client/commands/commands.h"
#include "client/commands/running.h"
#include "client/files/own_files.h"
#include "client/files/tensor_files.h"
#include "client/output/progress.h"
#include "client/report/page.h"
#include "compiler/targets.h"
#include "support/text.h"

namespace tunesmith {
namespace {

struct ReportOptions : WorkspaceOptions {
  Path output;

  void Declare(Flags& flags) {
    flags.Store({"-o,--output", "FILE", "The HTML page to write", true}, output);
    WorkspaceOptions::Declare(flags, ModelOptions::Use::kTime);
  }
};

struct Timings {
  std::optional<Profile> profile;
  std::vector<SizedLatency> sizes;
};

Timings TimeHere(const Workspace& workspace, const std::vector<ChosenSchedule>& schedules,
                 const std::optional<std::vector<Tensor>>& inputs) {
  Note(fmt::format("timing the kernels on {}: {}", Describe(workspace.target),
                   CountSources(schedules)));
  const std::unique_ptr<LoadedLibrary> library =
      BuildAndLoad(workspace.model, workspace.target, schedules, workspace.dump);
  PrepareForTiming(*library, inputs, {});
  return {ProfileOf(*library), TimeAtSamples(*library, {})};
}

Report WritePage(const ReportOptions& options) {
  ExpectPlaceForPage(options.output, options.FilesRead());
  const std::optional<std::vector<Tensor>> inputs = ReadInputs(options.model);
  const Workspace workspace(options, inputs);
  PendingFile file(options.output);
  const std::vector<ChosenSchedule> schedules = workspace.Schedules();
  // With a server or a named target, nothing comes from this machine.
  const auto [profile, sizes] = !workspace.server && MeansHost(options.target.spelling)
                                    ? TimeHere(workspace, schedules, inputs)
                                    : Timings();

  Findings findings = Gather(workspace, schedules, profile);
  findings.sizes = sizes;
  file.Append(ReportPage(options.model.path.string(), workspace, findings).source());
  file.Commit();
  const std::string page = options.output;
  return {
      {{"page", page}, {"target", workspace.target.name}, {"threads", workspace.target.threads}},
      fmt::format("wrote {}\n", Printable(page))};
}

}  // namespace

Action ReportCommand(Flags& flags) { return WithOptions(flags, WritePage); }

}  // namespace tunesmith
