#pragma once

#include <functional>
#include <memory>

#include "client/flags/flags.h"
#include "client/output/result.h"

namespace tunesmith {

// A command declares its flags, and returns what to do once they have been parsed.
using Action = std::function<Report()>;
using Command = Action(Flags& flags);

// The command that calls `run`. Its options are a struct that declares its own flags.
template <typename Options>
Action WithOptions(Flags& flags, Report (*run)(const Options&)) {
  const auto options = std::make_shared<Options>();
  options->Declare(flags);
  return [run, options] { return run(*options); };
}

Command TuneCommand;
Command TasksCommand;
Command CompileCommand;
Command CacheCommand;
Command RunCommand;
Command BenchCommand;
Command ReportCommand;
Command PartitionCommand;
Command DoctorCommand;
Command DbListCommand;
Command DbMergeCommand;
Command DbExportCommand;
Command DbImportCommand;
Command DbPruneCommand;
Command DbCheckCommand;
Command ServeCommand;
Command CredentialsCommand;
Command WorkersCommand;

}  // namespace tunesmith
