#include <algorithm>
#include <csignal>
#include <cstdio>
#include <new>

#include "client/commands/subcommands.h"
#include "client/tuning/deputy.h"
#include "proto/protocol.h"
#include "support/interrupt.h"

namespace tunesmith {
namespace {

// Names in a model need not be valid UTF-8.
std::string Serialize(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

void Execute(std::vector<std::string> arguments) {
  const Subcommand& subcommand = TakeSubcommand(arguments);
  Flags flags(subcommand.name.empty() ? "tune" : fmt::format("tune {}", subcommand.name),
              std::string(subcommand.summary), HelpFooter(subcommand));
  const Action action = subcommand.command(flags);
  if (!flags.Parse(arguments)) return;
  const Report report = action();
  PrintResult(flags.json() ? Serialize(report.json) : report.text);
}

int Failed(Status status, const std::string& message, bool json) {
  std::fprintf(stderr, "error: %s\n", message.c_str());
  const Json error = {{"error", {{"status", static_cast<int>(status)}, {"message", message}}}};
  if (json) std::fputs(Serialize(error).c_str(), stdout);
  return static_cast<int>(status);
}

int Main(int argc, const char* const* argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A file size limit then fails the write, like a full disk.
  if (argc == 2 && argv[1] == std::string_view(kDeputyFlag)) return ServeAsDeputy();
  CatchInterrupts();
  // An error in the command line itself is reported as JSON too.
  const bool json = std::find(argv, argv + argc, std::string_view("--json")) != argv + argc;
  try {
    Execute(std::vector<std::string>(argv + 1, argv + argc));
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
