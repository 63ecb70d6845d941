#include "support/subprocess.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>

#include "support/error.h"
#include "support/stopwatch.h"
#include "support/text.h"

namespace tunesmith {

namespace {

std::vector<char*> HarmlessEnvironment() {
  std::vector<char*> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "="));
    if (name.starts_with("LD_") || name.starts_with("CUDA_") || name.ends_with("SAN_OPTIONS"))
      kept.push_back(*entry);
  }
  kept.push_back(nullptr);
  return kept;
}

// Returns one end of a socket whose other end the child has as each of `streams`.
Descriptor Spawn(const std::vector<std::string>& command, std::initializer_list<int> streams,
                 char* const* environment, pid_t& pid) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    Fail(Status::kUnavailable, "cannot make a socket pair: {}", SystemError());
  }
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);

  const std::vector<char*> arguments = NullTerminated(command);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : streams) posix_spawn_file_actions_adddup2(&actions, theirs.get(), stream);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error =
      posix_spawn(&pid, arguments[0], &actions, &attributes, arguments.data(), environment);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    Fail(Status::kUnavailable, "cannot start {}: {}", Quoted(command[0]), std::strerror(error));
  }
  return ours;
}

}  // namespace

std::vector<char*> NullTerminated(const std::vector<std::string>& words) {
  std::vector<char*> list(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) list[i] = const_cast<char*>(words[i].c_str());
  return list;
}

bool Channel::Send(std::string_view message, double seconds) {
  const uint64_t size = message.size();
  std::string framed(reinterpret_cast<const char*>(&size), sizeof(size));
  framed += message;
  for (std::string_view rest = framed; !rest.empty();) {
    if (!Await(POLLOUT, seconds)) return false;
    const ssize_t sent = send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno != EAGAIN) return false;
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return true;
}

std::optional<std::string> Channel::Receive(double seconds, size_t max_bytes) {
  uint64_t size = 0;
  if (!Read(reinterpret_cast<char*>(&size), sizeof(size), seconds) || size > max_bytes)
    return std::nullopt;
  std::string message(size, '\0');
  if (!Read(message.data(), size, seconds)) return std::nullopt;
  return message;
}

bool Channel::Read(char* data, size_t size, double& seconds_left) {
  while (size > 0) {
    if (!Await(POLLIN, seconds_left)) return false;
    const ssize_t received = read(socket_.get(), data, size);
    if (received <= 0) return false;
    data += received;
    size -= received;
  }
  return true;
}

bool Channel::Await(short event, double& seconds_left) {
  constexpr int kSliceMs = 100;
  failure_ = Failure::kClosed;
  while (seconds_left > 0) {
    pulse_();
    const Stopwatch slice;
    pollfd wanted{.fd = socket_.get(), .events = event};
    const int ready = poll(&wanted, 1, kSliceMs);
    seconds_left -= std::min(slice.Seconds(), kSliceMs * 1e-3);
    if (ready > 0) return true;
  }
  failure_ = Failure::kTimedOut;
  return false;
}

Subprocess::Subprocess(const std::vector<std::string>& command, Pulse pulse, bool trusted) {
  channel_ = Channel(
      Spawn(command, {STDIN_FILENO}, trusted ? environ : HarmlessEnvironment().data(), pid_),
      std::move(pulse));
}

Subprocess::~Subprocess() {
  if (pid_ > 0) Stop();
}

double Subprocess::CpuSeconds() const {
  clockid_t clock = 0;
  timespec used{};
  if (clock_getcpuclockid(pid_, &clock) == 0) clock_gettime(clock, &used);
  return static_cast<double>(used.tv_sec) + 1e-9 * static_cast<double>(used.tv_nsec);
}

int64_t Subprocess::ResidentBytes() const {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream(fmt::format("/proc/{}/statm", pid_)) >> mapped >> resident;
  return resident * getpagesize();
}

Subprocess::Ending Subprocess::Stop() {
  siginfo_t suspension{};
  waitid(P_PID, pid_, &suspension, WSTOPPED | WNOHANG);
  kill(pid_, SIGKILL);
  int status = 0;
  waitpid(std::exchange(pid_, -1), &status, 0);
  if (suspension.si_pid != 0) return {SIGSTOP, strsignal(SIGSTOP)};
  if (WIFSIGNALED(status)) return {WTERMSIG(status), strsignal(WTERMSIG(status))};
  return {0, fmt::format("exit status {}", WEXITSTATUS(status))};
}

std::optional<std::string> FailureOf(const std::vector<std::string>& command,
                                     const std::vector<std::string>& environment) {
  const std::vector<char*> entries =
      environment.empty() ? HarmlessEnvironment() : NullTerminated(environment);
  pid_t pid = -1;
  const Descriptor socket = Spawn(command, {STDOUT_FILENO, STDERR_FILENO}, entries.data(), pid);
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

std::optional<std::string> Environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

Path ProgramFolder() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

}  // namespace tunesmith
