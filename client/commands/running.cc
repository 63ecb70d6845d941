#include "client/commands/running.h"

#include <algorithm>

#include "client/files/convert.h"
#include "client/files/library_prefix.h"
#include "client/files/tensor_files.h"
#include "client/output/progress.h"
#include "client/workspace.h"
#include "compiler/targets.h"
#include "measure/local_measurer.h"
#include "scheduler/profile.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// A library's shapes and target are fixed, so flags can only agree with them.
void ExpectFlagsMatch(const WorkspaceOptions& options, const LoadedLibrary& library) {
  for (const auto& [name, dims] : options.model.shapes.by_input) {
    const auto matches = [&, &wanted = name, &shape = dims](const LoadedLibrary::Port& port) {
      return (wanted.empty() || port.name == wanted) && port.dims == shape;
    };
    if (std::ranges::none_of(library.inputs(), matches)) {
      Fail(Status::kUsage,
           "the library has no input {} of shape {}\n  a compiled library's shapes are fixed: "
           "compile the model again",
           Quoted(name), ToString(dims));
    }
  }
  const std::string wanted = TargetNameOrKind(options.target.spelling);
  if (wanted != "cpu" && wanted != library.target() &&
      !library.target().starts_with(wanted + ":")) {
    Fail(Status::kUsage, "the library was compiled for {}, not {}", Printable(library.target()),
         Quoted(options.target.spelling));
  }
}

}  // namespace

std::unique_ptr<LoadedLibrary> LoadForRunning(const WorkspaceOptions& options,
                                              const std::optional<std::vector<Tensor>>& inputs) {
  if (const Path& path = options.model.path; !NeedsConverting(path) && IsElfFile(path)) {
    auto library =
        std::make_unique<LoadedLibrary>(path, options.target.threads.value_or(0), FindPrefix(path));
    ExpectFlagsMatch(options, *library);
    return library;
  }
  const Workspace workspace(options, SqliteStore::Mode::kRead, inputs);
  const std::vector<ChosenSchedule> schedules = workspace.Schedules();
  fmt::print(stderr, "compiling for {}: {}\n", Describe(workspace.target), CountSources(schedules));
  ExpectRunnable(workspace.target);
  return BuildAndLoad(workspace.model, workspace.target, schedules, workspace.dump);
}

bool PrepareForTiming(LoadedLibrary& library, const std::optional<std::vector<Tensor>>& inputs) {
  if (!RunOnce(library,
               inputs ? std::optional(InputsFor(library.inputs(), *inputs)) : std::nullopt))
    return false;
  Note(fmt::format("note: {}, and its inputs were made up\n  --inputs DIR times real ones",
                   kDataDecidesTheWork));
  return true;
}

}  // namespace tunesmith
