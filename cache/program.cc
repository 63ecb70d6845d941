#include "cache/program.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/executable_copy.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace tunesmith::cache {
namespace {

// In this process's group, so that Ctrl-C reaches it. Returns how it ended.
int RunToEnd(const std::vector<std::string>& command, const Descriptor (&streams)[3]) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int stream = 0; stream < 3; ++stream)
    posix_spawn_file_actions_adddup2(&actions, streams[stream].get(), stream);
  pid_t child = -1;
  const int error = posix_spawn(&child, command[0].c_str(), &actions, nullptr,
                                NullTerminated(command).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    Fail(Status::kUnavailable, "cannot start {}: {}", Quoted(command[0]), std::strerror(error));
  int ending = 0;
  while (waitpid(child, &ending, 0) < 0 && errno == EINTR) continue;
  return ending;
}

}  // namespace

Path DefaultProgram() {
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(&DefaultProgram), &found);
  return std::filesystem::weakly_canonical(found.dli_fname).parent_path().parent_path() /
         "bin/tune";
}

// Pipes would not do: a fork in another thread keeps them open. And the JSON decides, not the exit
// status, which is lost if the process ignores SIGCHLD.
std::string RunForJson(std::vector<std::string> command) {
  constexpr std::string_view kFailure = "cannot make a file in memory for `tune`";
  const Descriptor streams[] = {FileInMemory("", kFailure), FileInMemory("", kFailure),
                                FileInMemory("", kFailure)};
  command.emplace_back("--json");
  const int ending = RunToEnd(command, streams);
  const MappedFile printed(PathOf(streams[STDOUT_FILENO]));
  const auto result = nlohmann::json::parse(printed.bytes(), nullptr, false);
  if (!result.is_object()) {
    Fail(Status::kInternal, "{} gave no result: {}", Quoted(command[0]),
         WIFSIGNALED(ending) ? strsignal(WTERMSIG(ending))
                             : Printable(MappedFile(PathOf(streams[STDERR_FILENO])).bytes()));
  }
  if (const auto error = result.find("error"); error != result.end())
    throw UserError(error->at("status"), error->at("message"));
  return std::string(printed.bytes());
}

}  // namespace tunesmith::cache
