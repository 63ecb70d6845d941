#include <algorithm>
#include <csignal>
#include <cstdio>
#include <new>

#include "client/commands.h"
#include "client/own_files.h"
#include "proto/protocol.h"
#include "support/interrupt.h"

namespace tunesmith {
namespace {

Report Dispatch(const Options& options) {
  switch (options.command) {
    case Command::kTune: return TuneCommand(options);
    case Command::kTasks: return TasksCommand(options);
    case Command::kCompile: return CompileCommand(options);
    case Command::kRun: return RunCommand(options);
    case Command::kBench: return BenchCommand(options);
    case Command::kReport: return ReportCommand(options);
    case Command::kDoctor: return DoctorCommand(options);
    case Command::kDbList: return DbListCommand(options);
    case Command::kDbMerge: return DbMergeCommand(options);
    case Command::kDbExport: return DbExportCommand(options);
    case Command::kDbImport: return DbImportCommand(options);
    case Command::kDbPrune: return DbPruneCommand(options);
    case Command::kDbCheck: return DbCheckCommand(options);
    case Command::kServe: return ServeCommand(options);
    case Command::kCredentials: return CredentialsCommand(options);
    case Command::kWorkers: return WorkersCommand(options);
  }
  Bug("unknown command");
}

// Names in a model need not be valid UTF-8.
std::string Serialize(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

int Failed(Status status, const std::string& message, bool json) {
  std::fprintf(stderr, "error: %s\n", message.c_str());
  const Json error = {{"error", {{"status", static_cast<int>(status)}, {"message", message}}}};
  if (json) std::fputs(Serialize(error).c_str(), stdout);
  return static_cast<int>(status);
}

int Main(int argc, const char* const* argv) {
  CatchInterrupts();
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit then fails the write, like a full disk.
  // An error in the command line itself is reported as JSON too.
  const bool json = std::find(argv, argv + argc, std::string_view("--json")) != argv + argc;
  try {
    const std::optional<Options> options = ParseArguments(argc, argv);
    if (!options) return 0;
    ExpectToReplaceOnlyOwnFiles(*options);
    const Report report = Dispatch(*options);
    PrintResult(options->json ? Serialize(report.json) : report.text);
    return 0;
  } catch (const UserError& error) {
    return Failed(error.status(), error.what(), json);
  } catch (const RpcError& error) {
    return Failed(Status::kUnavailable,
                  fmt::format("cannot use the server's answer: {}", error.what()), json);
  } catch (const std::filesystem::filesystem_error& error) {
    return Failed(Status::kRefused, error.what(), json);
  } catch (const std::bad_alloc&) {
    return Failed(Status::kRefused, "out of memory: the model is too large for this machine", json);
  } catch (const std::exception& error) {
    return Failed(Status::kInternal,
                  fmt::format("internal error: {}\n  this is a bug in Tunesmith", error.what()),
                  json);
  }
}

}  // namespace
}  // namespace tunesmith

int main(int argc, char** argv) { return tunesmith::Main(argc, argv); }
