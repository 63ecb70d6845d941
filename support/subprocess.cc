#include "support/subprocess.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "support/error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace tunesmith {

namespace {

// Returns one end of a socket whose other end the child has as each of `streams`.
Descriptor Spawn(const std::vector<std::string>& command, std::initializer_list<int> streams,
                 pid_t& pid) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    Fail(Status::kUnavailable, "cannot make a socket pair: {}", SystemError());
  }
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);

  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = const_cast<char*>(command[i].c_str());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : streams) posix_spawn_file_actions_adddup2(&actions, theirs.get(), stream);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error =
      posix_spawn(&pid, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    Fail(Status::kUnavailable, "cannot start {}: {}", Quoted(command[0]), std::strerror(error));
  }
  return ours;
}

}  // namespace

bool Channel::Send(std::string_view message) {
  const uint64_t size = message.size();
  std::string framed(reinterpret_cast<const char*>(&size), sizeof(size));
  framed += message;
  for (std::string_view rest = framed; !rest.empty();) {
    const ssize_t sent = send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0) return false;
    rest.remove_prefix(sent);
  }
  return true;
}

std::optional<std::string> Channel::Receive(double seconds) {
  uint64_t size = 0;
  if (!Read(reinterpret_cast<char*>(&size), sizeof(size), seconds)) return std::nullopt;
  std::string message(size, '\0');
  if (!Read(message.data(), size, seconds)) return std::nullopt;
  return message;
}

bool Channel::Read(char* data, size_t size, double& seconds_left) {
  constexpr int kSliceMs = 100;
  while (size > 0) {
    ThrowIfInterrupted();
    pollfd readable{.fd = socket_.get(), .events = POLLIN};
    const int ready = poll(&readable, 1, kSliceMs);
    if (ready < 0) continue;
    if (ready == 0) {
      seconds_left -= kSliceMs * 1e-3;
      if (seconds_left > 0) continue;
      failure_ = Failure::kTimedOut;
      return false;
    }
    const ssize_t received = read(socket_.get(), data, size);
    if (received <= 0) {
      failure_ = Failure::kClosed;
      return false;
    }
    data += received;
    size -= received;
  }
  return true;
}

Subprocess::Subprocess(const std::vector<std::string>& command) {
  channel_ = Channel(Spawn(command, {STDIN_FILENO}, pid_));
}

Subprocess::~Subprocess() {
  if (pid_ > 0) Stop();
}

Subprocess::Ending Subprocess::Stop() {
  kill(pid_, SIGKILL);
  int status = 0;
  waitpid(std::exchange(pid_, -1), &status, 0);
  if (WIFSIGNALED(status)) return {WTERMSIG(status), strsignal(WTERMSIG(status))};
  return {0, fmt::format("exit status {}", WEXITSTATUS(status))};
}

std::optional<std::string> FailureOf(const std::vector<std::string>& command) {
  pid_t pid = -1;
  const Descriptor socket = Spawn(command, {STDOUT_FILENO, STDERR_FILENO}, pid);
  std::string output;
  char chunk[4096];
  for (ssize_t size = 1; size > 0 && InterruptSignal() == 0;) {
    pollfd ready{socket.get(), POLLIN, 0};
    if (poll(&ready, 1, 100) <= 0) continue;
    size = read(socket.get(), chunk, sizeof(chunk));
    output.append(chunk, std::max<ssize_t>(size, 0));
  }
  if (InterruptSignal() != 0) kill(-pid, SIGKILL);
  int status = 0;
  waitpid(pid, &status, 0);
  ThrowIfInterrupted();
  if (status == 0) return std::nullopt;
  return WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : output;
}

Path ProgramFolder() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

}  // namespace tunesmith
